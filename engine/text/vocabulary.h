// A vocabulary, as GGUF stores it.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/files/metadata.h"
#include "engine/token.h"

namespace inferlab::engine {

constexpr size_t kMostTokens = 1 << 20;

struct Vocabulary {
  // Values of `kinds`, which are SentencePiece's own. Unknown, control and user-defined tokens are special:
  // spelled as they are, and matched whole in a text.
  static constexpr int32_t kNormal = 1;
  static constexpr int32_t kUnknown = 2;
  static constexpr int32_t kControl = 3;
  static constexpr int32_t kUserDefined = 4;
  static constexpr int32_t kUnused = 5;
  static constexpr int32_t kByte = 6;

  bool sentencepiece = false;  // or else byte-level BPE
  // Normal ones have kSpaceMark for a space, or else are as spell_bytes has them.
  std::vector<std::string> tokens;
  std::vector<int32_t> kinds;
  std::optional<Token> begin_of_text, end_of_text, unknown, separator, padding, mask;
  bool add_begin = false;
  bool add_end = false;

  // Byte-level BPE
  std::vector<std::string> merges;  // "left right", first merged first
  std::string pre_tokenizer;

  // SentencePiece
  std::vector<float> scores;  // highest merged first
  bool add_space_prefix = false;

  // From apply_conventions, and not written.
  std::set<Token> other_ends;               // of generation
  std::set<Token> trim_before, trim_after;  // special tokens that swallow the blanks beside them
};

inline bool is_special(int32_t kind) {
  return kind == Vocabulary::kControl || kind == Vocabulary::kUserDefined || kind == Vocabulary::kUnknown;
}

// Throws above kMostTokens.
void check_token_count(size_t size);
// Throws unless the lists agree with each other and keep within the limits.
void validate(const Vocabulary& vocabulary);

Vocabulary read_vocabulary(const Metadata& metadata);
void write_vocabulary(const Vocabulary& vocabulary, Metadata& metadata);

// GPT-2's printable alphabet: one character for each byte.
std::string spell_bytes(std::string_view bytes);
// The inverse. Anything outside the alphabet is kept.
std::string unspell_bytes(std::string_view spelling);
std::pair<std::string_view, std::string_view> split_merge(std::string_view merge);

// SentencePiece's spellings of a space, and of a byte: <0x0A>.
inline constexpr std::string_view kSpaceMark = "▁";
std::string byte_token(uint8_t byte);
std::optional<uint8_t> byte_of_token(std::string_view token);

}  // namespace inferlab::engine
