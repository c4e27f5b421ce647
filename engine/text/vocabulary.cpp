#include "engine/text/vocabulary.h"

#include <array>

#include "engine/error.h"

namespace inferlab::engine {
namespace {

constexpr std::array kSpecialTokens{std::pair{"tokenizer.ggml.bos_token_id", &Vocabulary::begin_of_text},
                                    std::pair{"tokenizer.ggml.eos_token_id", &Vocabulary::end_of_text},
                                    std::pair{"tokenizer.ggml.eot_token_id", &Vocabulary::end_of_turn}};

// Printable Latin-1 bytes stand for themselves; the other 68 take the code points from 256 up.
struct Alphabet {
  std::array<uint16_t, 256> code_point{};
  std::array<uint8_t, 256 + 68> byte{};
};

constexpr Alphabet kAlphabet = [] {
  Alphabet alphabet;
  uint16_t next = 256;
  for (uint16_t b = 0; b < 256; ++b) {
    const bool printable = (b > 32 && b < 127) || (b > 160 && b != 173);
    alphabet.code_point[b] = printable ? b : next++;
    alphabet.byte[alphabet.code_point[b]] = static_cast<uint8_t>(b);
  }
  return alphabet;
}();

}  // namespace

std::string spell_bytes(std::string_view bytes) {
  std::string out;
  for (const unsigned char byte : bytes) {
    const uint16_t point = kAlphabet.code_point[byte];
    if (point >= 128) out += static_cast<char>(0xc0 | point >> 6);
    out += static_cast<char>(point >= 128 ? 0x80 | (point & 63) : point);
  }
  return out;
}

std::string unspell_bytes(std::string_view spelling) {
  std::string out;
  for (size_t i = 0; i < spelling.size(); ++i) {
    const bool two_bytes = (spelling[i] & 0xe0) == 0xc0 && i + 1 < spelling.size();
    const size_t point = two_bytes ? (spelling[i] & 31) << 6 | (spelling[i + 1] & 63) : SIZE_MAX;
    if (point < kAlphabet.byte.size()) ++i;
    out += point < kAlphabet.byte.size() ? static_cast<char>(kAlphabet.byte[point]) : spelling[i];
  }
  return out;
}

Vocabulary read_vocabulary(const Metadata& metadata) {
  const std::string_view model = metadata.text("tokenizer.ggml.model");
  if (model != "gpt2") {
    throw Error("the {} tokenizer is not supported; byte-level BPE is",
                model == "llama" ? "SentencePiece" : model);
  }
  Vocabulary v;
  for (const std::string_view token : metadata.texts("tokenizer.ggml.tokens")) v.tokens.emplace_back(token);
  for (const std::string_view merge : metadata.texts("tokenizer.ggml.merges")) v.merges.emplace_back(merge);
  v.kinds = metadata.integers("tokenizer.ggml.token_type");
  if (v.kinds.size() != v.tokens.size()) {
    throw Error("{} tokens have {} types", v.tokens.size(), v.kinds.size());
  }
  v.pre_tokenizer = metadata.text("tokenizer.ggml.pre");
  for (const auto& [key, field] : kSpecialTokens) {
    if (!metadata.has(key)) continue;
    if (metadata.count(key) >= v.tokens.size()) throw Error("{} is not in the vocabulary", key);
    v.*field = static_cast<Token>(metadata.count(key));
  }
  v.add_begin = metadata.flag("tokenizer.ggml.add_bos_token", v.pre_tokenizer == "llama-bpe");
  return v;
}

void write_vocabulary(const Vocabulary& v, Metadata& metadata) {
  metadata.set_text("tokenizer.ggml.model", "gpt2");
  metadata.set_text("tokenizer.ggml.pre", v.pre_tokenizer);
  metadata.set_texts("tokenizer.ggml.tokens", v.tokens);
  metadata.set_texts("tokenizer.ggml.merges", v.merges);
  metadata.set_integers("tokenizer.ggml.token_type", v.kinds);
  metadata.set_flag("tokenizer.ggml.add_bos_token", v.add_begin);
  for (const auto& [key, field] : kSpecialTokens) {
    if (const std::optional<Token> token = v.*field) metadata.set_count(key, *token);
  }
}

}  // namespace inferlab::engine
