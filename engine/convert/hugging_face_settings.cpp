#include <nlohmann/json.hpp>

#include <numbers>

#include "engine/convert/hugging_face.h"
#include "engine/files/json.h"
#include "engine/model/rope.h"
#include "engine/names.h"

namespace inferlab::engine {
namespace {

using nlohmann::json;

struct ModelType {
  std::string_view name;
  const Architecture* architecture;
  // transformers' values for keys that a file leaves out, where they differ from type to type.
  const char* defaults;
};

constexpr std::array kModelTypes{
    ModelType{"llama", &kLlama, R"({"max_position_embeddings": 2048})"},
    ModelType{"mistral", &kLlama, R"({"num_key_value_heads": 8, "sliding_window": 4096})"},
    ModelType{"mixtral", &kLlama, R"({"num_key_value_heads": 8, "rope_theta": 1e6, "rms_norm_eps": 1e-5,
        "num_local_experts": 8, "num_experts_per_tok": 2, "norm_topk_prob": true})"},
    ModelType{"qwen2", &kQwen2, "{}"},
    ModelType{"qwen2_moe", &kQwen2Moe, "{}"},
    ModelType{"qwen3", &kQwen3, R"({"head_dim": 128})"},
    ModelType{"qwen3_moe", &kQwen3Moe, "{}"},
    ModelType{"gemma2", &kGemma2, R"({"head_dim": 256, "tie_word_embeddings": true, "sliding_window": 4096,
        "attn_logit_softcapping": 50, "final_logit_softcapping": 30})"},
    ModelType{"gemma3_text", &kGemma3,
              R"({"head_dim": 256, "tie_word_embeddings": true, "sliding_window": 4096,
        "vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
        "num_attention_heads": 8, "num_key_value_heads": 4, "max_position_embeddings": 131072, "rope_theta": 1e6})"},
    ModelType{"gpt2", &kGpt2, R"({"tie_word_embeddings": true, "layer_norm_epsilon": 1e-5})"},
};

// The value of the first of a setting's names that is present. A fallback of 0 makes it required.
size_t count(const json& file, std::initializer_list<const char*> keys, size_t fallback = 0) {
  for (const char* key : keys) {
    if (const json& value = field(file, key); !value.is_null()) return whole_number(value, key);
  }
  if (fallback == 0) throw Error("{} is missing", fmt::join(keys, " or "));
  return fallback;
}

float real(const json& file, const char* key, std::optional<float> fallback = {}) {
  const json& value = field(file, key);
  if (value.is_null() && fallback) return *fallback;
  if (!value.is_number()) {
    throw Error("{} should be a number, and is {:.40}", key, value.is_null() ? "missing" : value.dump());
  }
  return value;
}

// Each key is absent or has the one value that we implement.
void require(const json& file, const json& usual) {
  for (const auto& [key, wanted] : usual.items()) {
    if (const json& value = field(file, key.c_str()); !value.is_null() && value != wanted) {
      throw Error("{} is {:.200}, which is not supported", key, value.dump());
    }
  }
}

void refuse_variants(const json& file, const Architecture& architecture) {
  require(file, json::parse(R"({"quantization_config": null, "mlp_bias": false, "use_sliding_window": false,
      "use_bidirectional_attention": false, "is_causal": true, "decoder_sparse_step": 1, "mlp_only_layers": [],
      "partial_rotary_factor": 1, "dual_chunk_attention_config": null, "scale_attn_weights": true,
      "scale_attn_by_inverse_layer_idx": false, "add_cross_attention": false})"));
  if (architecture.score_cap == 0) require(file, {{"attn_logit_softcapping", nullptr}});
  const char* key = architecture.layer_norm ? "activation_function"
                    : architecture.gelu     ? "hidden_activation"
                                            : "hidden_act";
  // Two names for the approximation of GELU by tanh.
  if (architecture.gelu && field(file, key) == "gelu_new") return;
  require(file, {{key, architecture.gelu ? "gelu_pytorch_tanh" : "silu"}});
}

void read_sizes(const json& file, Config& c) {
  c.layers = count(file, {"num_hidden_layers", "n_layer"});
  c.width = count(file, {"hidden_size", "n_embd"});
  c.heads = count(file, {"num_attention_heads", "n_head"});
  c.kv_heads = count(file, {"num_key_value_heads"}, c.heads);
  c.head_size = count(file, {"head_dim"}, c.width / std::max<size_t>(c.heads, 1));
  c.vocabulary = count(file, {"vocab_size"});
  c.trained_context = count(file, {"max_position_embeddings", "n_positions"});
  c.ffn_width = c.architecture.experts == Presence::always ? count(file, {"moe_intermediate_size"})
                : c.architecture.gated                     ? count(file, {"intermediate_size"})
                                                           : count(file, {"n_inner"}, 4 * c.width);
  if (c.architecture.experts == Presence::always || field(file, "model_type") == "mixtral") {
    c.experts = count(file, {"num_experts", "num_local_experts"});
    c.experts_used = count(file, {"num_experts_per_tok"});
    c.normalise_experts = field(file, "norm_topk_prob") == true;
  }
  if (c.architecture.shared_expert) c.shared_ffn_width = count(file, {"shared_expert_intermediate_size"});
}

void read_windows(const json& file, Config& c) {
  if (c.architecture.windows && field(file, "model_type") != "llama") {
    c.window = field(file, "sliding_window").is_null() ? 0 : count(file, {"sliding_window"});
    if (c.window_period > 0) c.window_period = count(file, {"sliding_window_pattern"}, c.window_period);
  }
  const json& types = field(file, "layer_types");
  if (types.is_null()) return;
  const auto agrees = [&] {
    json implied = json::array();
    for (size_t i = 0; i < c.layers; ++i) {
      implied.push_back(c.window_of(i) > 0 ? "sliding_attention" : "full_attention");
    }
    return implied == types;
  };
  if (agrees()) return;
  const auto full = std::ranges::find(types, "full_attention");
  c.window_period = full == types.end() ? 0 : static_cast<size_t>(full - types.begin()) + 1;
  if (!agrees())
    throw Error("layer_types does not repeat a run of sliding layers and a full one, as GGUF needs");
}

// Llama 3.1 slows the long wavelengths by `factor`, keeps the short ones, and blends those between.
std::vector<float> llama3_factors(const Config& config, const json& rope) {
  const float factor = real(rope, "factor");
  const float low = real(rope, "low_freq_factor");
  const float high = real(rope, "high_freq_factor");
  const float context = real(rope, "original_max_position_embeddings");
  std::vector<float> factors = base_frequencies(config.rope_base, config.head_size);
  for (float& f : factors) {
    const float kept =
        std::clamp((context * f / (2 * std::numbers::pi_v<float>)-low) / (high - low), 0.0F, 1.0F);
    f = 1 / ((1 - kept) / factor + kept);
  }
  return factors;
}

// transformers 5 moved these into rope_parameters, for Gemma 3 by the type of layer.
void read_rope(const json& file, FolderSettings& settings) {
  Config& c = settings.config;
  const json& all =
      field(file, field(file, "rope_parameters").is_null() ? "rope_scaling" : "rope_parameters");
  const json& rope = all.contains("full_attention") ? all["full_attention"] : all;
  c.rope_base = real(rope, "rope_theta", real(file, "rope_theta", c.rope_base));
  if (c.local_rope_base > 0) {
    const json& local = field(all, "sliding_attention");
    require(local, {{"rope_type", "default"}});
    c.local_rope_base = real(local, "rope_theta", real(file, "rope_local_base_freq", c.local_rope_base));
  }
  require(rope, json::parse(R"({"partial_rotary_factor": 1, "beta_fast": 32, "beta_slow": 1, "truncate": true,
      "mscale": null, "mscale_all_dim": null})"));
  const auto type = value_or(field(rope, "rope_type"), value_or<std::string>(field(rope, "type"), "default"));
  if (type == "llama3" && c.architecture == kLlama) {
    c.rope_factors = true;
    settings.rope_factors = llama3_factors(c, rope);
  } else if (type == "linear") {
    c.rope_scaling.factor = real(rope, "factor");
  } else if (type == "yarn") {
    const float factor = real(rope, "factor");
    const float usual = yarn_magnitude(factor);
    c.rope_scaling = {factor, count(rope, {"original_max_position_embeddings"}, c.trained_context),
                      real(rope, "attention_factor", usual) / usual};
    // The one magnitude in GGUF applies to every layer.
    if (c.local_rope_base > 0) require(rope, {{"attention_factor", nullptr}});
  } else if (type != "default") {
    throw Error("{} RoPE scaling is not supported", type);
  }
}

}  // namespace

FolderSettings read_settings(const json& whole) {
  require(whole, {{"quantization_config", nullptr}});
  if (!field(whole, "model_type").is_string()) throw Error("model_type is missing");
  const bool multimodal = whole["model_type"] == "gemma3";
  const auto& type = find_named<ModelType>(
      kModelTypes, multimodal ? "gemma3_text" : whole["model_type"].get<std::string>(), "model_type");
  json file = json::parse(type.defaults);
  file.update(multimodal ? whole.at("text_config") : whole);
  refuse_variants(file, *type.architecture);

  FolderSettings settings{{.architecture = *type.architecture}, {}};
  Config& c = settings.config;
  read_sizes(file, c);
  c.norm_epsilon = real(file, c.architecture.layer_norm ? "layer_norm_epsilon" : "rms_norm_eps", 1e-6F);
  c.tied_output = field(file, "tie_word_embeddings") == true;
  validate(c);  // before the sizes are used
  read_windows(file, c);
  read_rope(file, settings);
  if (c.architecture.post_norms) {  // Gemma
    c.score_cap = real(file, "attn_logit_softcapping", 0);
    c.logit_cap = real(file, "final_logit_softcapping", 0);
    settings.query_factor = 1 / std::sqrt(real(file, "query_pre_attn_scalar", 256)) / c.query_scale();
    settings.norm_offset = 1;
  }
  validate(c);
  return settings;
}

}  // namespace inferlab::engine
