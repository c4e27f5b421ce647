#include <nlohmann/json.hpp>

#include <algorithm>
#include <numbers>

#include "engine/convert/source.h"
#include "engine/error.h"
#include "engine/files/safetensors.h"
#include "engine/model/model.h"
#include "engine/text/pre_tokenizer.h"
#include "engine/text/vocabulary.h"

namespace inferlab::engine {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

// Errors inside `use` name the file.
void with_json(const fs::path& path, const auto& use) {
  const MappedFile file(path);
  in_file(path.string(), [&] { use(json::parse(file.text())); });
}

// Null when the key is absent, which these files treat alike.
const json& field(const json& object, const char* key) {
  static const json null;
  return object.is_object() && object.contains(key) ? object[key] : null;
}

template <class T>
T value_or(const json& value, const T& fallback) {
  return value.is_null() ? fallback : value.get<T>();
}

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

// The steps of a pipeline stage, which is either one step or a sequence under `key`.
json steps(const json& stage, const char* key) {
  return stage.contains(key) ? stage[key] : json::array({stage});
}

std::string name_pre_tokenizer(const json& file) {
  std::vector<std::string> patterns;
  for (const json& step : steps(field(file, "pre_tokenizer"), "pretokenizers")) {
    const json& type = field(step, "type");
    if (type == "Digits" && field(step, "individual_digits") == true) {
      patterns.emplace_back(R"(\p{N})");
    } else if (type == "Split" && field(step, "behavior") == "Isolated") {
      patterns.push_back(step.at("pattern").at("Regex"));
    } else if (type != "ByteLevel" || field(step, "add_prefix_space") == true) {
      throw Error("only byte-level BPE tokenizers are supported, and this one's pre-tokenizer is {}",
                  type.dump());
    } else if (field(step, "use_regex") != false) {
      patterns.emplace_back(pre_tokenizers().front().patterns.front());
    }
  }
  if (!field(file, "normalizer").is_null()) {
    throw Error("tokenizers that normalise their text are not supported");
  }
  for (const PreTokenizerRules& rules : pre_tokenizers()) {
    if (std::ranges::equal(rules.patterns, patterns)) return std::string(rules.name);
  }
  throw Error("this pre-tokenizer's pattern is not supported");
}

Vocabulary read_tokenizer(const json& file, size_t size) {
  Vocabulary v;
  v.pre_tokenizer = name_pre_tokenizer(file);
  for (size_t id = 0; id < size; ++id) v.tokens.push_back(fmt::format("[PAD{}]", id));
  v.kinds.assign(size, Vocabulary::kUnused);
  const auto add = [&](size_t id, const std::string& token, int32_t kind) {
    if (id >= size) throw Error("token {} lies outside the model's vocabulary of {}", id, size);
    v.tokens[id] = token;
    v.kinds[id] = kind;
  };
  for (const auto& [token, id] : file.at("model").at("vocab").items()) add(id, token, Vocabulary::kNormal);
  for (const json& added : field(file, "added_tokens")) {
    add(added.at("id"), added.at("content"),
        field(added, "special") == true ? Vocabulary::kControl : Vocabulary::kUserDefined);
  }
  for (const json& merge : file.at("model").at("merges")) {
    v.merges.push_back(merge.is_string()
                           ? merge.get<std::string>()
                           : merge.at(0).get<std::string>() + " " + merge.at(1).get<std::string>());
  }
  for (const json& step : steps(field(file, "post_processor"), "processors")) {
    const json& single = field(step, "single");
    v.add_begin |= !single.empty() && single.at(0).contains("SpecialToken");
  }
  return v;
}

void read_tokenizer_settings(const json& file, Vocabulary& v, Metadata& metadata) {
  for (const auto& [key, id] : {std::pair{"bos_token", &v.begin_of_text}, {"eos_token", &v.end_of_text}}) {
    const json& token = field(file, key);
    const auto found = std::ranges::find(
        v.tokens, value_or<std::string>(token.is_object() ? token.at("content") : token, ""));
    if (found != v.tokens.end()) *id = static_cast<Token>(found - v.tokens.begin());
  }
  if (const json& chat = field(file, "chat_template"); chat.is_string()) {
    metadata.set_text("tokenizer.chat_template", chat.get<std::string>());
  }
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
  Vocabulary vocabulary;
  with_json(folder / "tokenizer.json",
            [&](const json& file) { vocabulary = read_tokenizer(file, source.config.vocabulary); });
  with_json(folder / "tokenizer_config.json",
            [&](const json& file) { read_tokenizer_settings(file, vocabulary, source.metadata); });
  if (const fs::path chat = folder / "chat_template.jinja"; fs::exists(chat)) {
    source.metadata.set_text("tokenizer.chat_template", MappedFile(chat).text());
  }
  write_config(source.config, source.metadata);
  write_vocabulary(vocabulary, source.metadata);
  return source;
}

}  // namespace inferlab::engine
