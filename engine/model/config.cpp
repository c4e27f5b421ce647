#include "engine/model/config.h"

#include <array>
#include <cmath>
#include <set>

#include "engine/error.h"

namespace inferlab::engine {
namespace {

struct Size {
  const char* key;
  size_t Config::* field;
  size_t limit;
};

constexpr std::array kSizes{Size{"llama.block_count", &Config::layers, 1 << 10},
                            Size{"llama.embedding_length", &Config::width, 1 << 17},
                            Size{"llama.feed_forward_length", &Config::ffn_width, 1 << 19},
                            Size{"llama.attention.head_count", &Config::heads, 1 << 10},
                            Size{"llama.attention.head_count_kv", &Config::kv_heads, 1 << 10},
                            Size{"llama.attention.key_length", &Config::head_size, 1 << 12},
                            Size{"llama.vocab_size", &Config::vocabulary, 1 << 22},
                            Size{"llama.context_length", &Config::trained_context, 1 << 30}};
constexpr const char* kRopeBase = "llama.rope.freq_base";
constexpr const char* kEpsilon = "llama.attention.layer_norm_rms_epsilon";
constexpr std::array kHeadSizeKeys{"llama.attention.value_length", "llama.rope.dimension_count"};

// Each of these would change the results if it were ignored.
void refuse_variants(const Metadata& metadata) {
  const std::string_view architecture = metadata.text("general.architecture");
  if (architecture != "llama") throw Error("the {} architecture is not supported; llama is", architecture);
  if (metadata.count("split.count", 0) > 1) {
    throw Error("split files are not supported; join them with llama-gguf-split --merge");
  }
  if (metadata.count("llama.expert_count", 0) > 0) throw Error("mixture-of-experts models are not supported");
  const float factor =
      metadata.real("llama.rope.scaling.factor", metadata.real("llama.rope.scale_linear", 1));
  const std::string_view scaling = metadata.text("llama.rope.scaling.type", "linear");
  if (scaling != "none" && factor != 1 && factor != 0) {
    throw Error("{} RoPE scaling is not supported", scaling);
  }
}

Config parse_config(const Metadata& metadata, const Tensors& tensors) {
  refuse_variants(metadata);
  const auto embedding = tensors.find("token_embd.weight");
  if (embedding == tensors.end()) throw Error("tensor token_embd.weight is missing");
  Config config{};
  for (const Size& size : kSizes) {
    std::optional<uint64_t> fallback;
    if (size.field == &Config::kv_heads) fallback = config.heads;
    if (size.field == &Config::head_size) fallback = config.width / std::max<size_t>(config.heads, 1);
    if (size.field == &Config::vocabulary) fallback = embedding->second.rows;
    config.*size.field = metadata.count(size.key, fallback);
  }
  config.rope_base = metadata.real(kRopeBase, config.rope_base);
  config.norm_epsilon = metadata.real(kEpsilon);
  config.tied_output = !tensors.contains("output.weight");
  config.rope_factors = tensors.contains("rope_freqs.weight");
  validate(config);
  for (const char* key : kHeadSizeKeys) {
    if (metadata.count(key, config.head_size) != config.head_size) {
      throw Error("{} differs from the head size of {}, which is not supported", key, config.head_size);
    }
  }
  check_tensors(config, tensors);
  return config;
}

}  // namespace

void validate(const Config& config) {
  for (const Size& size : kSizes) {
    if (config.*size.field == 0 || config.*size.field > size.limit) {
      throw Error("{} is {}, and should be from 1 to {}", size.key, config.*size.field, size.limit);
    }
  }
  if (config.heads % config.kv_heads != 0) {
    throw Error("{} heads cannot be shared among {} KV heads", config.heads, config.kv_heads);
  }
  if (config.head_size % 2 != 0) {
    throw Error("the head size is {}, and RoPE needs an even one", config.head_size);
  }
  for (const auto& [key, value] : {std::pair{kRopeBase, config.rope_base}, {kEpsilon, config.norm_epsilon}}) {
    if (!std::isfinite(value) || value <= 0) throw Error("{} is {}, and should be above 0", key, value);
  }
}

std::vector<TensorSpec> tensor_specs(const Config& c) {
  std::vector<TensorSpec> specs;
  const auto add = [&](Role role, std::string_view name, std::string_view hf_name, size_t rows, size_t cols) {
    specs.push_back({role, 0, fmt::format("{}.weight", name), fmt::format("{}.weight", hf_name), rows, cols});
  };
  add(Role::embedding, "token_embd", "model.embed_tokens", c.vocabulary, c.width);
  if (c.rope_factors) add(Role::rope_factors, "rope_freqs", "", 1, c.head_size / 2);
  add(Role::output_norm, "output_norm", "model.norm", 1, c.width);
  if (!c.tied_output) add(Role::output, "output", "lm_head", c.vocabulary, c.width);
  for (size_t layer = 0; layer < c.layers; ++layer) {
    const auto in_layer = [&](Role role, std::string_view name, std::string_view hf_name, size_t rows,
                              size_t cols) {
      add(role, fmt::format("blk.{}.{}", layer, name), fmt::format("model.layers.{}.{}", layer, hf_name),
          rows, cols);
      specs.back().layer = layer;
    };
    in_layer(Role::attention_norm, "attn_norm", "input_layernorm", 1, c.width);
    in_layer(Role::query, "attn_q", "self_attn.q_proj", c.heads * c.head_size, c.width);
    in_layer(Role::key, "attn_k", "self_attn.k_proj", c.kv_heads * c.head_size, c.width);
    in_layer(Role::value, "attn_v", "self_attn.v_proj", c.kv_heads * c.head_size, c.width);
    in_layer(Role::attention_out, "attn_output", "self_attn.o_proj", c.width, c.heads * c.head_size);
    in_layer(Role::ffn_norm, "ffn_norm", "post_attention_layernorm", 1, c.width);
    in_layer(Role::gate, "ffn_gate", "mlp.gate_proj", c.ffn_width, c.width);
    in_layer(Role::up, "ffn_up", "mlp.up_proj", c.ffn_width, c.width);
    in_layer(Role::down, "ffn_down", "mlp.down_proj", c.width, c.ffn_width);
  }
  return specs;
}

void check_tensors(const Config& config, const Tensors& tensors) {
  std::set<std::string> expected;
  for (const TensorSpec& spec : tensor_specs(config)) {
    const auto found = tensors.find(spec.name);
    if (found == tensors.end()) throw Error("tensor {} is missing", spec.name);
    if (found->second.rows != spec.rows || found->second.cols != spec.cols) {
      throw Error("tensor {} is {} by {}, but the model's settings make it {} by {}", spec.name,
                  found->second.rows, found->second.cols, spec.rows, spec.cols);
    }
    expected.insert(spec.name);
  }
  for (const auto& [name, matrix] : tensors) {
    if (!expected.contains(name)) throw Error("tensor {} is not part of the Llama architecture", name);
  }
}

Config read_config(const Gguf& gguf) {
  return in_file(gguf.path().string(), [&] { return parse_config(gguf.metadata, gguf.tensors); });
}

void write_config(const Config& config, Metadata& metadata) {
  metadata.set_text("general.architecture", "llama");
  for (const Size& size : kSizes) metadata.set_count(size.key, config.*size.field);
  for (const char* key : kHeadSizeKeys) metadata.set_count(key, config.head_size);
  metadata.set_real(kRopeBase, config.rope_base);
  metadata.set_real(kEpsilon, config.norm_epsilon);
}

}  // namespace inferlab::engine
