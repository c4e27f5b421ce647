// Small vocabularies and tokenizer files, for tests and as the fuzzers' seeds.
#pragma once

#include "engine/text/vocabulary.h"

namespace inferlab::engine {

// Bytes are tokens 0-255. Then "bc", "ab", "aa", "abc", " a", and two special tokens.
inline Vocabulary small_byte_level(const std::string& pre_tokenizer) {
  Vocabulary v;
  v.pre_tokenizer = pre_tokenizer;
  for (int byte = 0; byte < 256; ++byte)
    v.tokens.push_back(spell_bytes(std::string(1, static_cast<char>(byte))));
  v.tokens.insert(v.tokens.end(), {"bc", "ab", "aa", "abc", "Ġa"});
  v.merges = {"b c", "a b", "a a", "ab c", "Ġ a"};
  v.kinds.assign(v.tokens.size(), Vocabulary::kNormal);
  v.tokens.insert(v.tokens.end(), {"<|x|>", "<|x|>!"});
  v.kinds.insert(v.kinds.end(), {Vocabulary::kControl, Vocabulary::kUserDefined});
  v.begin_of_text = v.end_of_text = 261;
  return v;
}

// Bytes are tokens 0-255. Then "▁", "a", "b", "ab", "▁a", "aa", "▁▁", "éb", <s>, </s> and <u>.
inline Vocabulary small_sentencepiece() {
  Vocabulary v;
  v.sentencepiece = v.add_space_prefix = v.add_begin = true;
  for (int byte = 0; byte < 256; ++byte) v.tokens.push_back(byte_token(byte));
  v.kinds.assign(256, Vocabulary::kByte);
  v.tokens.insert(v.tokens.end(), {"▁", "a", "b", "ab", "▁a", "aa", "▁▁", "éb", "<s>", "</s>", "<u>"});
  v.kinds.resize(264, Vocabulary::kNormal);
  v.kinds.insert(v.kinds.end(), {Vocabulary::kControl, Vocabulary::kControl, Vocabulary::kUserDefined});
  for (size_t id = 0; id < v.tokens.size(); ++id) v.scores.push_back(260 - static_cast<float>(id));
  v.begin_of_text = 264;
  v.end_of_text = 265;
  return v;
}

inline constexpr std::string_view kByteLevelJson = R"({
  "added_tokens": [{"id": 3, "content": "<s>", "special": true}, {"id": 4, "content": "<|pad|>"}, {"id": 5, "content": "<b>"}],
  "normalizer": {"type": "NFC"},
  "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
    {"type": "Digits", "individual_digits": true}, {"type": "ByteLevel", "add_prefix_space": false}]},
  "post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]},
  "model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]}})";

inline constexpr std::string_view kSentencePieceJson = R"({
  "added_tokens": [{"id": 0, "content": "<unk>", "special": true}, {"id": 7, "content": "▁▁"}],
  "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
  "pre_tokenizer": {"type": "Metaspace", "prepend_scheme": "first"},
  "model": {"byte_fallback": true, "unk_token": "<unk>", "merges": ["a b", "▁ a"],
    "vocab": {"<unk>": 0, "<0x0A>": 1, "▁": 2, "a": 3, "b": 4, "▁a": 5, "ab": 6}}})";

// A tokenizer.model of the BPE type.
inline std::string small_sentencepiece_model(const Vocabulary& v = small_sentencepiece()) {
  const auto nested = [](char tag, const std::string& body) {
    return std::string{tag, static_cast<char>(body.size())} + body;
  };
  std::string model;
  for (size_t id = 0; id < v.tokens.size(); ++id) {
    std::string piece = nested('\x0a', v.tokens[id]) + '\x15';
    append(piece, v.scores[id]);
    model += nested('\x0a', piece + '\x18' + static_cast<char>(v.kinds[id]));
  }
  // The type, then 264 and 265 as the ids that begin and end a text.
  return model + nested('\x12', "\x18\x02\xc8\x02\x88\x02\xd0\x02\x89\x02");
}

}  // namespace inferlab::engine
