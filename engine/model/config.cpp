#include "engine/model/config.h"

#include <cmath>

#include "engine/names.h"

namespace inferlab::engine {
namespace {

// In a file, each key follows the architecture's name and a dot.
struct Size {
  const char* key;
  size_t Config::* field;
  size_t limit;
};

constexpr size_t kWidest = 1 << 17;
constexpr size_t kWidestFfn = 1 << 19;
constexpr size_t kLongestContext = 1 << 30;
constexpr size_t kMostExperts = 1 << 10;
// Each is padded to whole panels, so millions of tiny ones would turn a small file into gigabytes.
constexpr size_t kMostExpertsOfAllLayers = 1 << 15;
constexpr const char* kFfnWidth = "feed_forward_length";
constexpr std::array kSizes{Size{"block_count", &Config::layers, 1 << 10},
                            Size{"embedding_length", &Config::width, kWidest},
                            Size{kFfnWidth, &Config::ffn_width, kWidestFfn},
                            Size{"attention.head_count", &Config::heads, 1 << 10},
                            Size{"attention.head_count_kv", &Config::kv_heads, 1 << 10},
                            Size{"attention.key_length", &Config::head_size, 1 << 12},
                            Size{"vocab_size", &Config::vocabulary, 1 << 22},
                            Size{"context_length", &Config::trained_context, kLongestContext}};
constexpr std::array kHeadSizeKeys{"attention.value_length", "rope.dimension_count"};
constexpr std::array kLocalHeadSizeKeys{"attention.key_length_swa", "attention.value_length_swa",
                                        "rope.dimension_count_swa"};
constexpr const char* kExperts = "expert_count";
constexpr const char* kExpertsUsed = "expert_used_count";
constexpr const char* kExpertWidth = "expert_feed_forward_length";
constexpr const char* kSharedWidth = "expert_shared_feed_forward_length";
constexpr const char* kNormaliseExperts = "expert_weights_norm";
constexpr const char* kWindow = "attention.sliding_window";
constexpr const char* kWindowPeriod = "attention.sliding_window_pattern";
constexpr const char* kScoreCap = "attn_logit_softcapping";
constexpr const char* kLogitCap = "final_logit_softcapping";
constexpr const char* kRopeBase = "rope.freq_base";
constexpr const char* kLocalRopeBase = "rope.freq_base_swa";
constexpr const char* kScalingType = "rope.scaling.type";
constexpr const char* kScalingFactor = "rope.scaling.factor";
constexpr const char* kYarnContext = "rope.scaling.original_context_length";
constexpr const char* kMagnitude = "rope.scaling.attn_factor";

std::string key(const Config& config, std::string_view name) {
  return fmt::format("{}.{}", config.architecture.name, name);
}

const char* epsilon_key(const Config& config) {
  return config.architecture.layer_norm ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon";
}

void read_sizes(const Metadata& metadata, const Tensors& tensors, Config& c) {
  const auto embedding = tensors.find("token_embd.weight");
  if (embedding == tensors.end()) throw Error("tensor token_embd.weight is missing");
  for (const Size& size : kSizes) {
    std::optional<uint64_t> fallback;
    if (size.field == &Config::kv_heads) fallback = c.heads;
    if (size.field == &Config::head_size) fallback = c.width / std::max<size_t>(c.heads, 1);
    if (size.field == &Config::vocabulary) fallback = embedding->second.rows;
    if (size.field == &Config::ffn_width && c.architecture.experts == Presence::always) fallback = 0;
    c.*size.field = metadata.count(key(c, size.key), fallback);
  }
}

void read_experts(const Metadata& metadata, Config& c) {
  c.experts = metadata.count(key(c, kExperts), 0);
  c.experts_used = metadata.count(key(c, kExpertsUsed), 0);
  c.normalise_experts = metadata.flag(key(c, kNormaliseExperts), c.normalise_experts);
  if (c.architecture.shared_expert) c.shared_ffn_width = metadata.count(key(c, kSharedWidth), c.ffn_width);
  if (c.architecture.experts == Presence::always) {
    c.ffn_width = metadata.count(key(c, kExpertWidth), c.ffn_width / std::max<size_t>(c.experts_used, 1));
  }
}

void read_windows_and_caps(const Metadata& metadata, Config& c) {
  if (!c.architecture.windows) return;
  c.window = metadata.count(key(c, kWindow), c.window);
  c.window_period = metadata.count(key(c, kWindowPeriod), c.window_period);
  c.local_rope_base = metadata.real(key(c, kLocalRopeBase), c.local_rope_base);
  c.logit_cap = metadata.real(key(c, kLogitCap), c.logit_cap);
  if (c.architecture.score_cap > 0) c.score_cap = metadata.real(key(c, kScoreCap), c.score_cap);
}

void read_rope(const Metadata& metadata, Config& c) {
  c.rope_base = metadata.real(key(c, kRopeBase), c.rope_base);
  RopeScaling& scaling = c.rope_scaling;
  scaling.magnitude = metadata.real(key(c, kMagnitude), 1);
  const std::string_view type = metadata.text(key(c, kScalingType), "linear");
  if (type == "none") return;
  if (type != "linear" && type != "yarn") throw Error("{} RoPE scaling is not supported", type);
  const float factor = metadata.real(key(c, kScalingFactor), metadata.real(key(c, "rope.scale_linear"), 0));
  if (factor != 0) scaling.factor = factor;
  const size_t original = metadata.count(key(c, kYarnContext), 0);
  if (type == "yarn") scaling.yarn_context = original > 0 ? original : c.trained_context;
}

// Each of these would change the results if it were ignored.
void refuse_variants(const Metadata& metadata, const Config& c) {
  const auto check_head_size = [&](const char* name) {
    if (metadata.count(key(c, name), c.head_size) != c.head_size) {
      throw Error("{} differs from the head size of {}, which is not supported", key(c, name), c.head_size);
    }
  };
  std::ranges::for_each(kHeadSizeKeys, check_head_size);
  std::ranges::for_each(kLocalHeadSizeKeys, check_head_size);
  if (const std::string name = key(c, "attention.causal"); !metadata.flag(name, true)) {
    throw Error("{} is false, and only causal attention is supported", name);
  }
  if (const std::string name = key(c, "expert_group_count"); metadata.count(name, 0) > 1) {
    throw Error("{} is set, and groups of experts are not supported", name);
  }
}

Config parse_config(const Metadata& metadata, const Tensors& tensors) {
  const std::string_view name = metadata.text("general.architecture");
  Config c{.architecture = find_named<Architecture>(kArchitectures, name, "architecture")};
  read_sizes(metadata, tensors, c);
  read_experts(metadata, c);
  read_windows_and_caps(metadata, c);
  read_rope(metadata, c);
  c.norm_epsilon = metadata.real(key(c, epsilon_key(c)));
  c.tied_output = !tensors.contains("output.weight");
  c.rope_factors = tensors.contains("rope_freqs.weight");
  c.fused_qkv = tensors.contains("blk.0.attn_qkv.weight");
  c.qkv_bias = tensors.contains(c.fused_qkv ? "blk.0.attn_qkv.bias" : "blk.0.attn_q.bias");
  c.attention_out_bias = tensors.contains("blk.0.attn_output.bias");
  validate(c);
  refuse_variants(metadata, c);
  check_tensors(c, tensors);
  return c;
}

}  // namespace

float Config::query_scale() const {
  const size_t size = layers == architecture.layers_of_27b ? width / heads : head_size;
  return 1 / std::sqrt(static_cast<float>(size));
}

void validate(const Config& c) {
  const auto check_size = [&](const char* name, size_t value, size_t least, size_t most) {
    if (value < least || value > most) {
      throw Error("{} is {}, and should be from {} to {}", key(c, name), value, least, most);
    }
  };
  for (const Size& size : kSizes) check_size(size.key, c.*size.field, 1, size.limit);
  check_size(kExperts, c.experts, c.architecture.experts == Presence::always ? 1 : 0,
             c.architecture.experts == Presence::never ? 0 : kMostExperts);
  check_size(kExpertsUsed, c.experts_used, std::min<size_t>(c.experts, 1), c.experts);
  if (c.architecture.shared_expert) check_size(kSharedWidth, c.shared_ffn_width, 1, kWidestFfn);
  check_size(kWindow, c.window, 0, kLongestContext);
  check_size(kWindowPeriod, c.window_period, 0, kLongestContext);
  check_size(kYarnContext, c.rope_scaling.yarn_context, 0, kLongestContext);
  if (c.layers * c.experts > kMostExpertsOfAllLayers) {
    throw Error("{} layers of {} experts are more than the limit of {} experts in all", c.layers, c.experts,
                kMostExpertsOfAllLayers);
  }
  if (c.heads * c.head_size > kWidest) {
    throw Error("{} heads of size {} are wider than the limit of {}", c.heads, c.head_size, kWidest);
  }
  if (c.heads % c.kv_heads != 0) {
    throw Error("{} heads cannot be shared among {} KV heads", c.heads, c.kv_heads);
  }
  if (c.head_size % 2 != 0 && c.architecture.positions != Positions::learned) {
    throw Error("the head size is {}, and RoPE needs an even one", c.head_size);
  }
  const auto check_real = [&](const char* name, float value) {
    if (!std::isnormal(value) || value < 0)
      throw Error("{} is {}, and should be above 0", key(c, name), value);
  };
  check_real(epsilon_key(c), c.norm_epsilon);
  check_real(kRopeBase, c.rope_base);
  check_real(kScalingFactor, c.rope_scaling.factor);
  check_real(kMagnitude, c.rope_scaling.magnitude);
  if (c.local_rope_base != 0) check_real(kLocalRopeBase, c.local_rope_base);
  if (c.score_cap != 0) check_real(kScoreCap, c.score_cap);
  if (c.logit_cap != 0) check_real(kLogitCap, c.logit_cap);
}

Config read_config(const Gguf& gguf) {
  return in_file(gguf.path().string(), [&] { return parse_config(gguf.metadata, gguf.tensors); });
}

void write_config(const Config& c, Metadata& metadata) {
  const Architecture& architecture = c.architecture;
  metadata.set_text("general.architecture", architecture.name);
  for (const Size& size : kSizes) metadata.set_count(key(c, size.key), c.*size.field);
  for (const char* name : kHeadSizeKeys) metadata.set_count(key(c, name), c.head_size);
  metadata.set_real(key(c, epsilon_key(c)), c.norm_epsilon);
  if (architecture.positions != Positions::learned) metadata.set_real(key(c, kRopeBase), c.rope_base);

  const auto count = [&](const char* name, size_t value, size_t usual = 0) {
    if (value != usual) metadata.set_count(key(c, name), value);
  };
  const auto real = [&](const char* name, float value, float usual) {
    if (value != usual) metadata.set_real(key(c, name), value);
  };
  count(kExperts, c.experts);
  count(kExpertsUsed, c.experts_used);
  count(kSharedWidth, c.shared_ffn_width);
  if (architecture.experts == Presence::always) count(kExpertWidth, c.ffn_width);
  if (c.normalise_experts != architecture.normalise_experts) {
    metadata.set_flag(key(c, kNormaliseExperts), c.normalise_experts);
  }
  count(kWindow, c.window, architecture.window);
  count(kWindowPeriod, c.window_period, architecture.window_period);
  real(kLocalRopeBase, c.local_rope_base, architecture.local_rope_base);
  real(kScoreCap, c.score_cap, architecture.score_cap);
  real(kLogitCap, c.logit_cap, architecture.logit_cap);
  const RopeScaling& scaling = c.rope_scaling;
  if (scaling.factor != 1)
    metadata.set_text(key(c, kScalingType), scaling.yarn_context > 0 ? "yarn" : "linear");
  real(kScalingFactor, scaling.factor, 1);
  count(kYarnContext, scaling.yarn_context);
  real(kMagnitude, scaling.magnitude, 1);
}

}  // namespace inferlab::engine
