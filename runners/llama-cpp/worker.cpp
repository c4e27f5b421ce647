// lab-worker-llama-cpp ADAPTER: prompt (pp) and generation (tg) at a depth, and sampling, in llama.cpp.
#include <dlfcn.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "engine/backend/cores.h"
#include "engine/names.h"
#include "runners/llama-cpp/adapter.h"
#include "runners/llama-cpp/features.h"
#include "runners/llama-cpp/pinning.h"
#include "runners/llama-cpp/settings.h"
#include "runners/worker/tokens.h"

namespace inferlab::worker {
namespace {

using engine::lower_case;
using llama::Options;

std::set<std::string> host_flags() {
  std::ifstream cpus("/proc/cpuinfo");
  std::string line;
  while (std::getline(cpus, line) && !line.starts_with("flags") && !line.starts_with("Features")) continue;
  std::istringstream words(line);
  return {std::istream_iterator<std::string>(words), {}};
}

class TokenJob final : public Job {
 public:
  TokenJob(llama::Model& model, Options& options, const TestName& test)
      : model_(&model),
        options_(&options),
        test_(test),
        rows_(checked_rows(model.has_experts())),
        tokens_(seeded_tokens(test.depth + test.tokens + 2 * rows_, model.vocabulary())) {
    open(false);
    batch_ = test.kind == "tg" ? 1 : std::stoul(options.at("n_batch"));
    work = static_cast<double>(test.tokens);
    unit = "t/s";
    kinds.resize((test.tokens + batch_ - 1) / batch_);
    for (size_t i = 0; batch_ > 1 && i < kinds.size(); ++i) kinds[i] = static_cast<int>(i);
  }

  // A long prompt is warmed up by its start alone.
  void warm_up() override {
    constexpr size_t kWarmTokens = 64;
    fill();
    const std::span first =
        std::span(tokens_).subspan(test_.depth, std::min({batch_, test_.tokens, kWarmTokens}));
    llama::pin_threads_of([&] { context_->decode(first, test_.depth, 1); },
                          std::stoul(options_->at("threads")));
  }

  void before_slice(size_t index) override {
    if (index == 0 && !context_->rewind(test_.depth)) fill();
  }

  void slice(size_t index) override {
    const size_t done = index * batch_;
    context_->decode(std::span(tokens_).subspan(test_.depth + done, std::min(batch_, test_.tokens - done)),
                     test_.depth + done, 1);
  }

  // Merely having a callback changes how graphs are run, so the timed slices had a context without one.
  std::vector<Operation> profile(size_t index) override {
    if (!observed_) {
      open(true);
      warm_up();
      before_slice(0);
    }
    std::vector<Operation> operations;
    context_->observer = [&](const llama::Node& node) {
      static const std::set<std::string> views{"NONE", "VIEW", "RESHAPE", "PERMUTE", "TRANSPOSE"};
      if (views.contains(node.op)) return;
      operations.push_back({lower_case(node.op), lower_case(node.type), static_cast<size_t>(node.rows),
                            static_cast<size_t>(node.cols), static_cast<size_t>(node.batch), node.buffer,
                            "the buffer that holds its data", node.seconds});
    };
    slice(index);
    context_->observer = nullptr;
    return operations;
  }

  // The same rows as our engine gives.
  Output output() override {
    Output output{{}, model_->vocabulary(), model_->has_experts()};
    const size_t batch = std::min(batch_, test_.tokens);
    const size_t rows = std::min(test_.kind == "tg" ? 1 : test_.tokens, rows_);
    const size_t whole = test_.kind == "tg" ? 1 : test_.tokens;
    for (size_t start = 0; start < rows_; start += whole) {
      for (size_t done = 0; done < whole; done += batch) {
        const size_t n = std::min(batch, whole - done);
        context_->decode(std::span(tokens_).subspan(start + done, n), start + done, n);
        for (size_t i = 0; i < n; ++i) {
          if (done + i + rows >= whole)
            std::copy_n(context_->logits(i), output.logits_per_row, std::back_inserter(output.values));
        }
      }
    }
    return output;
  }

 private:
  void open(bool observed) {
    constexpr size_t kPadding = 256;  // to which llama.cpp rounds its cache
    llama::unpin_threads();
    context_.reset();
    context_ =
        model_->open((test_.depth + std::max(test_.tokens, 2 * rows_) + kPadding - 1) / kPadding * kPadding,
                     observed, *options_);
    observed_ = observed;
  }

  void fill() {
    context_->rewind(0);
    const size_t batch = std::stoul(options_->at("n_batch"));
    for (size_t done = 0; done < test_.depth; done += batch) {
      context_->decode(std::span(tokens_).subspan(done, std::min(batch, test_.depth - done)), done, 1);
    }
  }

  llama::Model* model_;
  Options* options_;
  TestName test_;
  size_t rows_;  // that are checked
  std::vector<int32_t> tokens_;
  size_t batch_;
  std::unique_ptr<llama::Context> context_;
  bool observed_ = false;
};

class Llama final : public Subject {
 public:
  explicit Llama(const char* adapter) : handle_(dlopen(adapter, RTLD_NOW | RTLD_GLOBAL)) {
    if (handle_ == nullptr) throw std::runtime_error(dlerror());
    load_backends();
    library_ = function<llama::Library*()>("inferlab_llama_library")();
    features_ = library_->features();
  }

  Listing list() override {
    return {"llama.cpp's features",
            features_.substr(0, features_.find_last_not_of("| ") + 1),
            {{"isa", {llama::best_isa(features_)}}, {"backend", backends()}},
            llama::unused_features(features_, host_flags())};
  }

  std::unique_ptr<Job> make_job(const Axes& cell, const TestName& test, const std::string& input,
                                const std::string& /*tokens*/) override try {
    llama::unpin_threads();
    Axes loaded = cell;
    loaded["test"] = input;
    if (loaded != loaded_) {
      loaded_.clear();
      model_.reset();
      options_ = options_for(cell);
      model_ = library_->load(input, options_);
      loaded_ = loaded;
    }
    if (test.kind == "pp" || test.kind == "tg") return std::make_unique<TokenJob>(*model_, options_, test);
    if (test.kind != "sample") throw Unsupported("this build does not know the test " + test.text());
    return sampling_job(model_->vocabulary(), test.tokens,
                        [context = std::shared_ptr(model_->open(256, false, options_))](
                            std::span<const float> logits) { context->sample(logits); });
  } catch (const std::domain_error& lack) {
    throw Unsupported(lack.what());
  }

  Axes settings() override {
    Axes resolved = options_;
    resolved["isa"] = llama::best_isa(features_);
    resolved["backends"] = fmt::to_string(fmt::join(backends(), ","));
    return resolved;
  }

  bool pausable() override { return !is_gpu(options_.at("backend")); }

 private:
  template <class Signature>
  [[nodiscard]] Signature* function(const std::string& name) const {
    return reinterpret_cast<Signature*>(dlsym(handle_, name.c_str()));
  }

  // Where back ends are libraries of their own, llama.cpp would look beside this program and in the current
  // folder.
  void load_backends() const {
    const auto load_all = function<void(const char*)>("ggml_backend_load_all_from_path");
    Dl_info library{};
    if (load_all == nullptr || function<size_t()>("ggml_backend_reg_count")() > 0 ||
        dladdr(reinterpret_cast<void*>(load_all), &library) == 0)
      return;
    const std::filesystem::path folder = std::filesystem::path(library.dli_fname).parent_path();
    for (const std::filesystem::path& place : {folder, folder.parent_path() / "bin"}) {
      if (std::filesystem::exists(place)) load_all(place.c_str());
    }
  }

  [[nodiscard]] std::vector<std::string> backends() const {
    std::set<std::string> names{"cpu"};
    const auto count = function<size_t()>("ggml_backend_reg_count");
    for (size_t i = 0; count != nullptr && i < count(); ++i) {
      names.insert(lower_case(function<const char*(void*)>("ggml_backend_reg_name")(
          function<void*(size_t)>("ggml_backend_reg_get")(i))));
    }
    for (const std::string name : {"blas", "cuda", "vulkan", "sycl"}) {
      const auto has = function<int()>("ggml_cpu_has_" + name);
      if (count == nullptr && has != nullptr && has() != 0) names.insert(name);
    }
    std::erase_if(names, [&](const std::string& name) {
      return name == "rpc" || (is_gpu(name) && !library_->has_gpu());
    });
    return {names.begin(), names.end()};
  }

  [[nodiscard]] Options options_for(Axes cell) const {
    const std::string isa = llama::best_isa(features_);
    if (cell.try_emplace("isa", isa).first->second != isa) {
      throw Unsupported(
          fmt::format("this build is for {}; {} needs a build variant of that name", isa, cell["isa"]));
    }
    const std::string backend = cell.try_emplace("backend", "cpu").first->second;
    if (std::ranges::count(backends(), backend) == 0)
      throw Unsupported(fmt::format("this build or host has no {} back end", backend));
    cell.try_emplace("n_gpu_layers", is_gpu(backend) ? "999" : "0");
    check_threads(std::stoul(
        cell.try_emplace("threads", std::to_string(engine::usable_cores().default_threads)).first->second));
    for (const char* axis : {"runner", "model", "type", "isa", "test"}) cell.erase(axis);
    for (const auto& [axis, value] : cell) {
      if (axis != "backend" && axis != "threads" &&
          std::ranges::count(kLlamaSettings, axis, &LlamaSetting::axis) == 0) {
        throw Unsupported("this build cannot honour the axis " + axis);
      }
    }
    return cell;
  }

  void* handle_;
  llama::Library* library_;
  std::string features_;
  Axes loaded_;
  Options options_;
  std::unique_ptr<llama::Model> model_;
};

}  // namespace
}  // namespace inferlab::worker

int main(int argc, char** argv) try {
  if (argc != 2)
    throw std::runtime_error("the lab starts this program, with the adapter that it has compiled");
  return inferlab::worker::serve([&] { return std::make_unique<inferlab::worker::Llama>(argv[1]); });
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
