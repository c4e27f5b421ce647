#include "engine/fuzz/seeds.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "engine/model/config.h"
#include "engine/text/pre_tokenizer.h"
#include "engine/text/testing.h"
#include "engine/text/utf8.h"

namespace inferlab::engine::fuzz {
namespace {

constexpr std::string_view kText = "abc aa  I'M naïve éb 1234 東京 🙂\r\n\n<s><u> <|x|>!<b>\xc3 \xed\xa0\x80";

constexpr std::string_view kTokenizerSettings = R"({
  "add_bos_token": true, "add_eos_token": false, "add_prefix_space": true, "bos_token": "a",
  "eos_token": {"content": "b"}, "added_tokens_decoder": {"9": {"content": "<|end|>", "special": true}},
  "chat_template": [{"name": "default", "template": "x"}, {"name": "tool use", "template": "y"}]})";

std::string files(std::initializer_list<std::string_view> parts) {
  return join_files(std::vector<std::string>(parts.begin(), parts.end()));
}

TensorSource filled(std::string name, const kernels::Matrix& shape, size_t parts = 1) {
  const auto fill = [](size_t /*first_row*/, std::span<std::byte> out) {
    std::ranges::fill(out, std::byte{0x3f});  // finite and positive, as any kind of float
  };
  return {std::move(name), shape, fill, parts};
}

std::string gguf_bytes(Folder scratch, const Metadata& metadata, std::span<const TensorSource> tensors = {}) {
  write_gguf(scratch / "seed", metadata, tensors);
  return std::string(MappedFile(scratch / "seed").text());
}

// The writer drops the keys that describe a file's layout, so they are written in capitals.
std::string split_part(Folder scratch, size_t index) {
  Metadata metadata;
  metadata.set_count("SPLIT.no", index);
  metadata.set_count("SPLIT.count", 2);
  metadata.set_count("SPLIT.tensors.count", 2);
  metadata.set_count("GENERAL.alignment", 32);
  const TensorSource tensor = filled(std::to_string(index), {kernels::find_format("f32"), 1, 2});
  return replace_all(replace_all(gguf_bytes(scratch, metadata, {&tensor, 1}), "SPLIT", "split"), "GENERAL",
                     "general");
}

// One layer and one head, with 2 for nearly every size.
std::string folder_settings(std::string_view type, std::string_view more = "{}") {
  nlohmann::json file = nlohmann::json::parse(more);
  file["model_type"] = type;
  for (const char* key : {"hidden_size", "intermediate_size", "head_dim", "n_inner",
                          "max_position_embeddings", "num_local_experts", "num_experts_per_tok",
                          "moe_intermediate_size", "shared_expert_intermediate_size"}) {
    file[key] = 2;
  }
  for (const char* key : {"num_hidden_layers", "num_attention_heads", "num_key_value_heads"}) file[key] = 1;
  file["vocab_size"] = 6;
  return file.dump();
}

// By name, with the rows and columns.
using Shapes = std::map<std::string, std::array<size_t, 2>>;

std::string safetensors(const Shapes& shapes) {
  nlohmann::json header;
  size_t end = 0;
  for (const auto& [name, shape] : shapes) {
    const size_t begin = std::exchange(end, end + 2 * shape[0] * shape[1]);
    header[name] = {{"dtype", "F16"}, {"shape", shape}, {"data_offsets", {begin, end}}};
  }
  std::string bytes;
  append(bytes, header.dump());
  return bytes.append(end, '\0');
}

// Without most of the bytes' tokens, which would take nearly all of the fuzzer's changes.
Vocabulary shortened(Vocabulary v) {
  constexpr Token kDropped = 250;
  const auto drop = [](auto& list) {
    if (list.empty()) return;
    list.erase(list.begin() + 'a' + 5, list.begin() + 256);
    list.erase(list.begin() + ' ' + 1, list.begin() + 'a');
    list.erase(list.begin(), list.begin() + ' ');
  };
  drop(v.tokens);
  drop(v.kinds);
  drop(v.scores);
  *v.begin_of_text -= kDropped;
  *v.end_of_text -= kDropped;
  return v;
}

}  // namespace

std::vector<std::string> gguf_seeds(Folder scratch) {
  Metadata metadata;
  metadata.set_count("count", 7);
  metadata.set_real("real", 1);
  metadata.set_flag("flag", true);
  metadata.set_text("text", "a");
  metadata.set_texts("texts", std::vector<std::string>{"a", "bc"});
  metadata.set_integers("integers", std::array{1, -2});
  metadata.set_reals("reals", std::array{0.5F});
  std::vector<std::string> seeds{files({split_part(scratch, 0), split_part(scratch, 1)})};
  for (const kernels::Format& format : kernels::formats()) {
    const std::array tensors{filled("v", {&format, 1, format.block_values, nullptr, 2}),
                             filled("m", {&format, 2, format.block_values}, 2)};
    seeds.push_back(gguf_bytes(scratch, metadata, tensors));
  }
  return seeds;
}

std::vector<std::string> model_seeds(Folder scratch) {
  std::vector<std::string> seeds;
  for (const Architecture& architecture : kArchitectures) {
    Config c{1,           4, 2, 2, 1, 2, 3, 4, 1e4F, 1e-5F, architecture.output_matrix != Presence::always,
             architecture};
    if (architecture.experts != Presence::never) std::tie(c.experts, c.experts_used) = std::pair(3, 2);
    if (architecture.shared_expert) c.shared_ffn_width = 2;
    if (architecture.windows) c.window = 2;
    if (architecture == kQwen2) c.rope_scaling = {2, 2, 1.5F};
    c.rope_factors = architecture == kLlama;
    Metadata metadata;
    write_config(c, metadata);
    std::vector<TensorSource> tensors;
    for (const TensorSpec& spec : tensor_specs(c)) {
      tensors.push_back(filled(spec.name, {kernels::find_format("f32"), spec.rows, spec.cols}, spec.parts));
    }
    seeds.push_back(gguf_bytes(scratch, metadata, tensors));
  }
  return seeds;
}

std::vector<std::string> folder_seeds(Folder /*scratch*/) {
  Shapes mixtral{{"model.embed_tokens.weight", {6, 2}},
                 {"lm_head.weight", {6, 2}},
                 {"model.norm.weight", {1, 2}},
                 {"model.layers.0.input_layernorm.weight", {1, 2}},
                 {"model.layers.0.post_attention_layernorm.weight", {1, 2}},
                 {"model.layers.0.mlp.gate.weight", {2, 2}},
                 {"model.layers.0.mlp.experts.gate_up_proj", {8, 2}},
                 {"model.layers.0.mlp.experts.down_proj", {4, 2}}};
  for (const char part : {'q', 'k', 'v', 'o'}) {
    mixtral[fmt::format("model.layers.0.self_attn.{}_proj.weight", part)] = {2, 2};
    mixtral[fmt::format("model.layers.0.self_attn.{}_proj.bias", part)] = {1, 2};
  }
  Shapes gpt2{{"wte.weight", {6, 2}}, {"wpe.weight", {2, 2}}};
  for (const auto& [name, shape] : Shapes{{"ln_f", {1, 2}},
                                          {"h.0.ln_1", {1, 2}},
                                          {"h.0.ln_2", {1, 2}},
                                          {"h.0.attn.c_attn", {2, 6}},
                                          {"h.0.attn.c_proj", {2, 2}},
                                          {"h.0.mlp.c_fc", {2, 2}},
                                          {"h.0.mlp.c_proj", {2, 2}}}) {
    gpt2[name + ".weight"] = shape;
    gpt2[name + ".bias"] = {1, shape[1]};
  }
  return {files({folder_settings("gpt2"), kByteLevelJson, safetensors(gpt2)}),
          files({folder_settings("mixtral"), kByteLevelJson, "", R"({"weight_map": {"all": "shard"}})",
                 safetensors(mixtral)})};
}

std::vector<std::string> settings_seeds(Folder /*scratch*/) {
  return {
      folder_settings("llama", R"({"rope_scaling": {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1,
              "high_freq_factor": 4, "original_max_position_embeddings": 8}, "rope_theta": 5e5})"),
      folder_settings("mistral", R"({"sliding_window": 2, "rms_norm_eps": 1e-5, "hidden_act": "silu"})"),
      folder_settings("qwen2_moe",
                      R"({"rope_parameters": {"type": "yarn", "factor": 4, "attention_factor": 1}})"),
      folder_settings("gemma2", R"({"query_pre_attn_scalar": 2, "final_logit_softcapping": 30})"),
      folder_settings("gpt2", R"({"activation_function": "gelu_new"})"),
      fmt::format(R"({{"model_type": "gemma3", "text_config": {}}})",
                  folder_settings("gemma3_text", R"({"layer_types": ["sliding_attention"],
              "sliding_window_pattern": 2, "rope_parameters": {"sliding_attention": {"rope_theta": 1e4},
              "full_attention": {"rope_type": "linear", "factor": 8}}})"))};
}

std::vector<std::string> safetensors_seeds(Folder /*scratch*/) {
  std::string bytes;
  append(bytes, R"({"__metadata__": {"format": "pt"},
    "a": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]},
    "b": {"dtype": "BF16", "shape": [4], "data_offsets": [24, 32]},
    "c": {"dtype": "F16", "shape": [], "data_offsets": [32, 34]},
    "h.0.attn.bias": {"dtype": "BOOL", "shape": [1, 1, 2, 2], "data_offsets": [34, 38]}})");
  return {bytes + std::string(38, '\0')};
}

std::vector<std::string> vocabulary_seeds(Folder scratch) {
  std::vector<std::string> seeds;
  const auto add = [&](const Vocabulary& vocabulary, std::string_view model) {
    Metadata metadata;
    write_vocabulary(vocabulary, metadata);
    metadata.set_text("general.name", model);
    metadata.set_count("tokenizer.ggml.eot_token_id", 1);
    seeds.push_back(files({gguf_bytes(scratch, metadata), kText}));
  };
  for (const PreTokenizerRules& rules : pre_tokenizers()) {
    add(shortened(small_byte_level(std::string(rules.names.front()))), "modern-bert");
  }
  add(shortened(small_sentencepiece()), "phi-3");
  add(small_byte_level("gpt-2"), "");
  add(small_sentencepiece(), "");
  return seeds;
}

std::vector<std::string> tokenizer_json_seeds(Folder /*scratch*/) {
  return {files({kByteLevelJson, kText}), files({kSentencePieceJson, kText}),
          files({kByteLevelJson, kText, kTokenizerSettings, R"({"<new>": 8})", R"({"pad_token_id": 2})"})};
}

std::vector<std::string> tokenizer_model_seeds(Folder /*scratch*/) {
  return {files({small_sentencepiece_model(), kText}),
          files({small_sentencepiece_model(shortened(small_sentencepiece())), kText, kTokenizerSettings})};
}

}  // namespace inferlab::engine::fuzz
