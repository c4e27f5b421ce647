#include "engine/text/vocabulary.h"

#include <array>
#include <charconv>

#include "engine/error.h"
#include "engine/text/conventions.h"
#include "engine/text/utf8.h"

namespace inferlab::engine {
namespace {

constexpr size_t kLongestToken = 4096;  // bytes; the work for each byte of text may grow with it

constexpr std::array kSpecialTokens{
    std::pair{"tokenizer.ggml.bos_token_id", &Vocabulary::begin_of_text},
    std::pair{"tokenizer.ggml.eos_token_id", &Vocabulary::end_of_text},
    std::pair{"tokenizer.ggml.unknown_token_id", &Vocabulary::unknown},
    std::pair{"tokenizer.ggml.seperator_token_id", &Vocabulary::separator},  // sic
    std::pair{"tokenizer.ggml.padding_token_id", &Vocabulary::padding},
    std::pair{"tokenizer.ggml.mask_token_id", &Vocabulary::mask}};

std::vector<std::string> strings(const std::vector<std::string_view>& views) {
  return {views.begin(), views.end()};
}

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
  for (const unsigned char byte : bytes) append_utf8(out, kAlphabet.code_point[byte]);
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

std::pair<std::string_view, std::string_view> split_merge(std::string_view merge) {
  const size_t space = merge.find(' ', 1);
  if (space == std::string_view::npos)
    throw Error("the merge \"{}\" is not a pair of tokens", merge.substr(0, 40));
  return {merge.substr(0, space), merge.substr(space + 1)};
}

std::string byte_token(uint8_t byte) { return fmt::format("<0x{:02X}>", byte); }

std::optional<uint8_t> byte_of_token(std::string_view token) {
  uint8_t byte = 0;
  const bool framed = token.size() == 6 && token.starts_with("<0x") && token.ends_with('>');
  if (!framed || std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5]) return std::nullopt;
  return byte;
}

void check_token_count(size_t size) {
  if (size > kMostTokens) throw Error("the vocabulary has {} tokens, and the limit is {}", size, kMostTokens);
}

void validate(const Vocabulary& v) {
  const size_t size = v.tokens.size();
  check_token_count(size);
  if (v.kinds.size() != size) throw Error("{} tokens have {} types", size, v.kinds.size());
  if (v.sentencepiece && v.scores.size() != size)
    throw Error("{} tokens have {} scores", size, v.scores.size());
  for (size_t id = 0; id < size; ++id) {
    if (v.tokens[id].size() > kLongestToken) {
      throw Error("token {} is {} bytes long, and the limit is {}", id, v.tokens[id].size(), kLongestToken);
    }
    if (v.kinds[id] == Vocabulary::kByte && !byte_of_token(v.tokens[id])) {
      throw Error("token {} stands for a byte, so it should be spelled like <0x0A>", id);
    }
  }
}

Vocabulary read_vocabulary(const Metadata& metadata) {
  const std::string_view model = metadata.text("tokenizer.ggml.model");
  if (model != "gpt2" && model != "llama") {
    throw Error("the {} tokenizer is not supported; gpt2 (byte-level BPE) and llama (SentencePiece) are",
                model.substr(0, 40));
  }
  Vocabulary v;
  v.sentencepiece = model == "llama";
  const std::vector<std::string_view> tokens = metadata.texts("tokenizer.ggml.tokens");
  const size_t size = tokens.size();
  check_token_count(size);
  v.tokens = strings(tokens);
  constexpr std::string_view kKinds = "tokenizer.ggml.token_type";
  v.kinds = metadata.has(kKinds) ? metadata.integers(kKinds) : std::vector(size, Vocabulary::kNormal);
  if (v.sentencepiece) {
    constexpr std::string_view kScores = "tokenizer.ggml.scores";
    v.scores = metadata.has(kScores) ? metadata.reals(kScores) : std::vector<float>(size);
    v.add_space_prefix = metadata.flag("tokenizer.ggml.add_space_prefix", true);
    if (size >= 3) std::tie(v.unknown, v.begin_of_text, v.end_of_text) = std::tuple(0, 1, 2);
  } else {
    v.merges = strings(metadata.texts("tokenizer.ggml.merges"));
    v.pre_tokenizer = metadata.text("tokenizer.ggml.pre", "");
  }
  v.add_begin = metadata.flag("tokenizer.ggml.add_bos_token", adds_begin_by_default(v));
  v.add_end = metadata.flag("tokenizer.ggml.add_eos_token", false);
  for (const auto& [key, member] : kSpecialTokens) {
    if (const std::optional<Token> id = token_under(metadata, key, size)) v.*member = id;
  }
  if (v.add_begin && !v.begin_of_text)
    throw Error("the vocabulary asks for a begin-of-text token, and has none");
  validate(v);
  apply_conventions(metadata, v);
  return v;
}

void write_vocabulary(const Vocabulary& v, Metadata& metadata) {
  metadata.set_text("tokenizer.ggml.model", v.sentencepiece ? "llama" : "gpt2");
  metadata.set_text("tokenizer.ggml.pre", v.sentencepiece ? "default" : v.pre_tokenizer);
  metadata.set_texts("tokenizer.ggml.tokens", v.tokens);
  metadata.set_integers("tokenizer.ggml.token_type", v.kinds);
  if (v.sentencepiece) {
    metadata.set_reals("tokenizer.ggml.scores", v.scores);
    metadata.set_flag("tokenizer.ggml.add_space_prefix", v.add_space_prefix);
  } else {
    metadata.set_texts("tokenizer.ggml.merges", v.merges);
  }
  metadata.set_flag("tokenizer.ggml.add_bos_token", v.add_begin);
  metadata.set_flag("tokenizer.ggml.add_eos_token", v.add_end);
  for (const auto& [key, member] : kSpecialTokens) {
    if (const std::optional<Token> token = v.*member) metadata.set_count(key, *token);
  }
}

}  // namespace inferlab::engine
