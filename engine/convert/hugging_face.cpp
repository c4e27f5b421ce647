#include <nlohmann/json.hpp>

#include <algorithm>
#include <numbers>

#include "engine/convert/source.h"
#include "engine/files/json.h"
#include "engine/files/safetensors.h"
#include "engine/model/model.h"
#include "engine/text/folder_tokenizer.h"

namespace inferlab::engine {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

// Llama 3.1 slows the long wavelengths by `factor`, keeps the short ones, and blends those between.
std::vector<float> llama3_factors(const Config& config, const json& rope) {
  const float factor = rope.at("factor");
  const float low = rope.at("low_freq_factor");
  const float high = rope.at("high_freq_factor");
  const float context = rope.at("original_max_position_embeddings");
  std::vector<float> factors = base_frequencies(config);
  for (float& f : factors) {
    const float kept =
        std::clamp((context * f / (2 * std::numbers::pi_v<float>)-low) / (high - low), 0.0F, 1.0F);
    f = 1 / ((1 - kept) / factor + kept);
  }
  return factors;
}

void read_settings(const json& file, Source& source) {
  const std::string architecture = file.at("model_type");
  if (architecture != "llama") throw Error("the {} architecture is not supported; llama is", architecture);
  const auto activation = value_or<std::string>(field(file, "hidden_act"), "silu");
  if (activation != "silu") throw Error("the {} activation is not supported", activation);
  const auto size = [&](const char* key, size_t fallback = 0) {
    const json& value = field(file, key);
    if (value.is_null() && fallback > 0) return fallback;
    if (!value.is_number_unsigned()) {
      throw Error("{} should be a whole number, and is {}", key, value.is_null() ? "missing" : value.dump());
    }
    return value.get<size_t>();
  };
  Config& c = source.config;
  c.layers = size("num_hidden_layers");
  c.width = size("hidden_size");
  c.ffn_width = size("intermediate_size");
  c.heads = size("num_attention_heads");
  c.kv_heads = size("num_key_value_heads", c.heads);
  c.head_size = size("head_dim", c.width / std::max<size_t>(c.heads, 1));
  c.vocabulary = size("vocab_size");
  c.trained_context = size("max_position_embeddings");
  c.norm_epsilon = file.at("rms_norm_eps");
  c.tied_output = value_or(field(file, "tie_word_embeddings"), false);
  // transformers 5 moved these into rope_parameters.
  const json& rope = field(file, file.contains("rope_parameters") ? "rope_parameters" : "rope_scaling");
  c.rope_base = value_or(field(rope, "rope_theta"), value_or(field(file, "rope_theta"), c.rope_base));
  validate(c);
  const auto scaling =
      value_or(field(rope, "rope_type"), value_or<std::string>(field(rope, "type"), "default"));
  if (scaling != "default" && scaling != "llama3") throw Error("{} RoPE scaling is not supported", scaling);
  c.rope_factors = scaling == "llama3";
  if (c.rope_factors) source.rope_factors = llama3_factors(c, rope);
}

void read_weights(const fs::path& folder, Source& source) {
  Tensors found;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().extension() != ".safetensors" ||
        !entry.path().filename().string().starts_with("model")) {
      continue;
    }
    Tensors part = read_safetensors(source.files.emplace_back(entry.path()));
    found.merge(part);
    if (!part.empty()) throw Error("{}: tensor {} is in two files", folder.string(), part.begin()->first);
  }
  if (found.empty()) throw Error("{} has no model*.safetensors file", folder.string());
  // Older checkpoints carry these, though they follow from the rest.
  std::erase_if(found, [&](const auto& tensor) {
    return tensor.first.ends_with("rotary_emb.inv_freq") ||
           (source.config.tied_output && tensor.first == "lm_head.weight");
  });
  for (const TensorSpec& spec : tensor_specs(source.config)) {
    if (spec.role == Role::rope_factors) {
      source.tensors[spec.name] = {kernels::find_format("f32"), 1, spec.cols,
                                   std::as_bytes(std::span(source.rope_factors)).data()};
    } else if (const auto tensor = found.extract(spec.hugging_face_name)) {
      source.tensors[spec.name] = tensor.mapped();
    } else {
      throw Error("{}: tensor {} is missing; is a shard absent?", folder.string(), spec.hugging_face_name);
    }
  }
  source.tensors.merge(found);  // leftovers, for the check to name
  in_file(folder.string(), [&] { check_tensors(source.config, source.tensors); });
}

}  // namespace

Source read_hugging_face(const fs::path& folder) {
  Source source;
  source.split_rope_halves = true;
  with_json(folder / "config.json", [&](const json& file) { read_settings(file, source); });
  read_weights(folder, source);
  read_folder_tokenizer(folder, source.config.vocabulary, source.metadata);
  write_config(source.config, source.metadata);
  return source;
}

}  // namespace inferlab::engine
