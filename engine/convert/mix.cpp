#include "engine/convert/mix.h"

#include <algorithm>

#include "engine/names.h"

namespace inferlab::engine {
namespace {

using kernels::find_format;
using kernels::Format;

// Where a tensor stands in its model.
struct Site {
  const Config* config;
  const TensorSpec* tensor;
  bool weighed;
};

bool always(const Site& /*site*/) { return true; }
bool grouped(const Site& s) { return s.config->heads >= 4 * s.config->kv_heads; }
bool routed(const Site& s) { return s.tensor->parts > 1; }
bool eight_experts(const Site& s) { return s.config->experts == 8; }
bool not_eight_experts(const Site& s) { return !eight_experts(s); }

template <size_t Layers>
bool first(const Site& s) {
  return s.tensor->layer < Layers;
}

template <size_t Parts>
bool first_part(const Site& s) {
  return s.tensor->layer < s.config->layers / Parts;
}

template <bool Weighed>
bool first_eighth_if(const Site& s) {
  return s.weighed == Weighed && first_part<8>(s);
}

// The first and last eighth of the layers, and every third one between.
bool sensitive(const Site& s) {
  const size_t layer = s.tensor->layer;
  const size_t layers = s.config->layers;
  return first_part<8>(s) || layer >= 7 * layers / 8 || (layer - layers / 8) % 3 == 2;
}

// llama.cpp knows a model's size by its depth. Llama 1 65B is as deep, but has no grouped queries.
bool is_70b(const Config& c) {
  return c.layers == 80 && (c.architecture == kQwen2 || (c.architecture == kLlama && c.heads != c.kv_heads));
}

struct Rule {
  std::string_view mixes;  // with a space on each side of each
  Role role;
  bool (*applies)(const Site&);
  std::string_view format;
};

// The first rule that applies counts.
constexpr auto kRules = std::to_array<Rule>({
    {" q2_k ", Role::value, grouped, "q4_k"},
    {" q2_k ", Role::value, always, "q3_k"},
    {" q3_k_m ", Role::value, first<2>, "q5_k"},
    {" q3_k_m ", Role::value, always, "q4_k"},
    {" q3_k_l ", Role::value, always, "q5_k"},
    {" q4_k_s ", Role::value, first<4>, "q5_k"},
    {" q4_k_m q5_k_m ", Role::value, sensitive, "q6_k"},
    {" iq4_nl iq4_xs ", Role::value, grouped, "q5_k"},

    {" q2_k q3_k_s q3_k_m q4_k_s q4_k_m iq4_nl iq4_xs ", Role::attention_out, eight_experts, "q5_k"},
    {" q2_k ", Role::attention_out, always, "q3_k"},
    {" q3_k_m ", Role::attention_out, always, "q4_k"},
    {" q3_k_l ", Role::attention_out, not_eight_experts, "q5_k"},

    {" q2_k ", Role::down, always, "q3_k"},
    {" q3_k_m ", Role::down, first_part<16>, "q5_k"},
    {" q3_k_m ", Role::down, always, "q4_k"},
    {" q3_k_l ", Role::down, always, "q5_k"},
    {" q4_k_s ", Role::down, first_part<8>, "q5_k"},
    {" q4_k_m q5_k_m ", Role::down, sensitive, "q6_k"},
    {" iq4_nl iq4_xs ", Role::down, first_eighth_if<false>, "q5_k"},
    {" q4_0 ", Role::down, first_eighth_if<true>, "q4_1"},
    {" q5_0 ", Role::down, first_eighth_if<true>, "q5_1"},

    {" mxfp4_moe ", Role::gate, routed, "mxfp4"},
    {" mxfp4_moe ", Role::up, routed, "mxfp4"},
    {" mxfp4_moe ", Role::down, routed, "mxfp4"},
});

// The role whose rules a tensor follows.
Role treated_as(Role role) {
  if (role == Role::qkv) return Role::value;
  return role == Role::shared_down ? Role::down : role;
}

std::string_view ruled_format(const Mix& mix, const Site& site) {
  if (mix.plain || !mix.base->quantised()) return mix.base->name;
  const Role role = treated_as(site.tensor->role);
  if (eight_experts(site) && (role == Role::key || role == Role::value)) return "q8_0";
  const std::string word = fmt::format(" {} ", mix.name);
  const auto* rule = std::ranges::find_if(kRules, [&](const Rule& r) {
    return r.role == role && r.mixes.find(word) != std::string_view::npos && r.applies(site);
  });
  const std::string_view name = rule == kRules.end() ? mix.base->name : rule->format;
  return role == Role::value && is_70b(*site.config) && (name == "q3_k" || name == "q4_k") ? "q5_k" : name;
}

double bytes_per_value(const Format& format) {
  return static_cast<double>(format.block_bytes) / static_cast<double>(format.block_values);
}

}  // namespace

std::span<const Mix> mixes() {
  static const std::vector<Mix> all = [] {
    const std::array<Mix, 8> named{{{"q3_k_s", find_format("q3_k"), 11},
                                    {"q3_k_m", find_format("q3_k"), 12},
                                    {"q3_k_l", find_format("q3_k"), 13},
                                    {"q4_k_s", find_format("q4_k"), 14},
                                    {"q4_k_m", find_format("q4_k"), 15},
                                    {"q5_k_s", find_format("q5_k"), 16},
                                    {"q5_k_m", find_format("q5_k"), 17},
                                    {"mxfp4_moe", find_format("q8_0"), 38}}};
    std::vector<Mix> list;
    for (const Format& format : kernels::formats()) {
      const bool plain = std::ranges::count(named, format.gguf_file_type, &Mix::gguf_file_type) > 0;
      list.push_back({format.name, &format, format.gguf_file_type, plain});
    }
    list.insert(list.end(), named.begin(), named.end());
    return list;
  }();
  return all;
}

const Mix& find_mix(std::string_view name) {
  return find_named(mixes(), lower_case(std::string(name)), "type");
}

const Format& choose_format(const Mix& mix, const TensorSpec& tensor, const Config& config, bool weighed) {
  if (tensor.rows == 1 || tensor.role == Role::router || tensor.role == Role::positions) {
    return *find_format("f32");
  }
  const Format* format = find_format(ruled_format(mix, {&config, &tensor, weighed}));
  const Format* q6_k = find_format("q6_k");
  const bool is_output = tensor.role == (config.tied_output ? Role::embedding : Role::output);
  if (is_output && bytes_per_value(*format) < bytes_per_value(*q6_k)) format = q6_k;
  while (tensor.cols % format->block_values != 0) format = find_format(format->fallback);
  return *format;
}

void write_mix(const Mix& mix, Metadata& metadata) {
  metadata.set_count("general.file_type", mix.gguf_file_type);
  metadata.set_count("general.quantization_version", 2);
}

}  // namespace inferlab::engine
