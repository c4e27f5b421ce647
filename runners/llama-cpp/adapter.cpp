// llama.h changes often, and forks differ. Each `requires` here asks the header at hand what it has; the
// templates are what lets the other branches name things that do not exist.
#include "runners/llama-cpp/adapter.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <stdexcept>
#include <vector>

#include "llama.h"

namespace inferlab::llama {
namespace {

using Clock = std::chrono::steady_clock;

std::string last_error;

[[noreturn]] void fail(const std::string& what) {
  throw std::runtime_error(last_error.empty() ? what : what + ": " + last_error);
}

void lacks(const Options& options, const std::string& axis) {
  if (options.contains(axis)) throw std::domain_error("this llama.h has no setting for " + axis);
}

// Sets the field if the option is given, and the option to the default if not.
template <class Field>
void link(Options& options, const std::string& axis, Field& field) {
  const auto [entry, added] = options.try_emplace(axis, std::to_string(static_cast<int64_t>(field)));
  field = static_cast<Field>(std::stoll(entry->second));
}

void link_type(Options& options, const std::string& axis, ggml_type& field) {
  const std::string& wanted = options.try_emplace(axis, ggml_type_name(field)).first->second;
  for (int type = 0; type < GGML_TYPE_COUNT; ++type) {
    const char* name = ggml_type_name(static_cast<ggml_type>(type));
    if (name == nullptr || wanted != name) continue;
    field = static_cast<ggml_type>(type);
    return;
  }
  throw std::domain_error("this build has no type " + wanted);
}

using Stage = std::function<int32_t(llama_token_data_array&)>;

// With llama.cpp's own defaults.
template <class Handle, class Int>
Stage make_sampler(Handle* context, Int top_k) {
  const auto keep = static_cast<decltype(top_k + size_t{})>(1);
  const auto temperature = static_cast<decltype(top_k + 0.0F)>(0.8F);
  if constexpr (requires { llama_sampler_init_top_k(top_k); }) {
    const auto own = [](auto* stage) {
      return std::shared_ptr<std::remove_pointer_t<decltype(stage)>>(stage,
                                                                     [](auto* s) { llama_sampler_free(s); });
    };
    const std::vector stages{own(llama_sampler_init_top_k(top_k)), own(llama_sampler_init_top_p(0.95F, keep)),
                             own(llama_sampler_init_min_p(0.05F, keep)),
                             own(llama_sampler_init_temp(temperature)), own(llama_sampler_init_dist(keep))};
    return [stages](auto& candidates) {
      for (const auto& stage : stages) llama_sampler_apply(stage.get(), &candidates);
      return candidates.data[candidates.selected].id;
    };
  } else {
    return [=](auto& candidates) {
      llama_sample_top_k(context, &candidates, top_k, keep);
      llama_sample_top_p(context, &candidates, 0.95F, keep);
      llama_sample_min_p(context, &candidates, 0.05F, keep);
      llama_sample_temp(context, &candidates, temperature);
      return llama_sample_token(context, &candidates);
    };
  }
}

template <class Handle>
class AnyContext final : public Context {
 public:
  template <class ModelHandle, class Parameters>
  AnyContext(ModelHandle* model, Parameters parameters, bool observed)
      : batch_(llama_batch_init(static_cast<int32_t>(parameters.n_batch), 0, 1)) {
    if (observed) {
      using Answer = decltype(parameters.cb_eval(nullptr, true, nullptr));  // bool, or int
      parameters.cb_eval = [](ggml_tensor* node, bool asking, void* self) -> Answer {
        return static_cast<AnyContext*>(self)->observe(node, asking);
      };
      parameters.cb_eval_user_data = this;
    }
    if constexpr (requires { llama_init_from_model(model, parameters); }) {
      context_ = llama_init_from_model(model, parameters);
    } else {
      context_ = llama_new_context_with_model(model, parameters);
    }
    if (context_ == nullptr) fail("llama.cpp cannot make a context");
  }
  AnyContext(const AnyContext&) = delete;
  AnyContext& operator=(const AnyContext&) = delete;
  ~AnyContext() override {
    llama_batch_free(batch_);
    llama_free(context_);
  }

  void decode(std::span<const int32_t> tokens, size_t position, size_t outputs) override {
    batch_.n_tokens = static_cast<int32_t>(tokens.size());
    for (size_t i = 0; i < tokens.size(); ++i) {
      batch_.token[i] = tokens[i];
      batch_.pos[i] = static_cast<int32_t>(position + i);
      batch_.n_seq_id[i] = 1;
      batch_.seq_id[i][0] = 0;
      batch_.logits[i] = i + outputs >= tokens.size() ? 1 : 0;
    }
    if (const int code = llama_decode(context_, batch_); code != 0)
      fail("llama_decode returned " + std::to_string(code));
    llama_synchronize(context_);
  }

  const float* logits(size_t token) override {
    return llama_get_logits_ith(context_, static_cast<int32_t>(token));
  }

  bool rewind(size_t position) override {
    const auto from = static_cast<int32_t>(position);
    if constexpr (requires { llama_get_memory(context_); }) {
      return llama_memory_seq_rm(llama_get_memory(context_), 0, from, -1);
    } else if constexpr (requires { llama_kv_self_seq_rm(context_, 0, from, -1); }) {
      return llama_kv_self_seq_rm(context_, 0, from, -1);
    } else {
      return llama_kv_cache_seq_rm(context_, 0, from, -1);
    }
  }

  int32_t sample(std::span<const float> logits) override {
    if (!sampler_) sampler_ = make_sampler(context_, 40);
    candidates_.resize(logits.size());
    for (size_t i = 0; i < logits.size(); ++i) candidates_[i] = {static_cast<int32_t>(i), logits[i], 0};
    llama_token_data_array array{};
    array.data = candidates_.data();
    array.size = candidates_.size();
    return sampler_(array);
  }

 private:
  // Asked before each node whether to stop after it, and called again when it is done.
  bool observe(const ggml_tensor* node, bool asking) {
    if (asking) {
      node_start_ = Clock::now();
      return static_cast<bool>(observer);
    }
    const std::chrono::duration<double> time = Clock::now() - node_start_;
    const ggml_tensor* first = node->src[0];
    const bool product = first != nullptr && (std::strstr(ggml_op_name(node->op), "MUL_MAT") != nullptr ||
                                              std::strstr(ggml_op_name(node->op), "UP_GATE") != nullptr);
    const ggml_tensor* placed = product ? first : node;
    observer({ggml_op_desc(node), product ? ggml_type_name(first->type) : "",
              placed->buffer != nullptr ? ggml_backend_buffer_name(placed->buffer) : "",
              product ? first->ne[1] : 0, product ? first->ne[0] : 0, product ? node->ne[1] : 0,
              time.count()});
    return true;
  }

  llama_batch batch_;
  Handle* context_ = nullptr;
  Stage sampler_;
  std::vector<llama_token_data> candidates_;
  Clock::time_point node_start_;
};

template <class Handle, class ContextParameters>
class AnyModel final : public Model {
 public:
  template <class Parameters>
  AnyModel(const std::string& path, Parameters parameters, Options& options) {
    link(options, "n_gpu_layers", parameters.n_gpu_layers);
    on_gpu_ = options.at("backend") != "cpu" && options.at("backend") != "blas";
    if constexpr (requires { parameters.repack_tensors; }) {
      link(options, "repack", parameters.repack_tensors);
    } else if constexpr (requires { parameters.use_extra_bufts; }) {
      link(options, "repack", parameters.use_extra_bufts);
    } else {
      lacks(options, "repack");
    }
    if constexpr (requires { llama_model_load_from_file(path.c_str(), parameters); }) {
      model_ = llama_model_load_from_file(path.c_str(), parameters);
    } else {
      model_ = llama_load_model_from_file(path.c_str(), parameters);
    }
    if (model_ == nullptr) fail("llama.cpp cannot load the model");
  }
  AnyModel(const AnyModel&) = delete;
  AnyModel& operator=(const AnyModel&) = delete;
  ~AnyModel() override {
    if constexpr (requires { llama_model_free(model_); }) {
      llama_model_free(model_);
    } else {
      llama_free_model(model_);
    }
  }

  size_t vocabulary() override {
    if constexpr (requires { llama_n_vocab(model_); }) {
      return llama_n_vocab(model_);
    } else {
      return llama_vocab_n_tokens(llama_model_get_vocab(model_));
    }
  }

  bool has_experts() override {
    const auto value_of = [&](const std::string& key) {
      std::array<char, 64> text{};
      llama_model_meta_val_str(model_, key.c_str(), text.data(), text.size());
      return std::string(text.data());
    };
    const std::string experts = value_of(value_of("general.architecture") + ".expert_count");
    return !experts.empty() && experts != "0";
  }

  std::unique_ptr<Context> open(size_t length, bool observed, Options& options) override {
    ContextParameters parameters = llama_context_default_params();
    parameters.n_ctx = length;
    link(options, "threads", parameters.n_threads);
    link(options, "threads", parameters.n_threads_batch);
    link(options, "n_batch", parameters.n_batch);
    link(options, "n_ubatch", parameters.n_ubatch);
    link_type(options, "type_k", parameters.type_k);
    link_type(options, "type_v", parameters.type_v);
    if constexpr (requires { parameters.flash_attn_type; }) {
      link(options, "flash_attn", parameters.flash_attn_type);  // -1 lets it choose
    } else if constexpr (requires { parameters.flash_attn; }) {
      link(options, "flash_attn", parameters.flash_attn);
    } else {
      lacks(options, "flash_attn");
    }
    if constexpr (requires { parameters.op_offload; }) parameters.op_offload = on_gpu_;
    return std::make_unique<AnyContext<llama_context>>(model_, parameters, observed);
  }

 private:
  Handle* model_ = nullptr;
  bool on_gpu_ = false;
};

class AnyLibrary final : public Library {
 public:
  AnyLibrary() {
    llama_log_set(
        [](auto level, const char* text, void* /*data*/) {
          if (level == GGML_LOG_LEVEL_ERROR && last_error.size() < 400) last_error += text;
        },
        nullptr);
    llama_backend_init();
  }

  std::string features() override { return llama_print_system_info(); }
  bool has_gpu() override { return llama_supports_gpu_offload(); }
  std::unique_ptr<Model> load(const std::string& path, Options& options) override {
    last_error.clear();
    return std::make_unique<AnyModel<llama_model, llama_context_params>>(path, llama_model_default_params(),
                                                                         options);
  }
};

}  // namespace
}  // namespace inferlab::llama

extern "C" inferlab::llama::Library* inferlab_llama_library() {
  static inferlab::llama::AnyLibrary library;
  return &library;
}
