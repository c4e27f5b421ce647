#include "engine/fuzz/seeds.h"

#include "engine/files/gguf.h"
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

TensorSource zeros(std::string name, const kernels::Matrix& shape, size_t parts = 1) {
  const auto fill = [](size_t /*first_row*/, std::span<std::byte> out) {
    std::ranges::fill(out, std::byte{});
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
  const TensorSource tensor = zeros(std::to_string(index), {kernels::find_format("f32"), 1, 2});
  return replace_all(replace_all(gguf_bytes(scratch, metadata, {&tensor, 1}), "SPLIT", "split"), "GENERAL",
                     "general");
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
    const std::array tensors{zeros("v", {&format, 1, format.block_values, nullptr, 2}),
                             zeros("m", {&format, 2, format.block_values}, 2)};
    seeds.push_back(gguf_bytes(scratch, metadata, tensors));
  }
  return seeds;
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
