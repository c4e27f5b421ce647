// A byte-level BPE vocabulary, as GGUF stores it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/files/metadata.h"
#include "engine/token.h"

namespace inferlab::engine {

struct Vocabulary {
  // Values of `kinds`. Control and user-defined tokens are spelled as they are, and matched whole in a text.
  static constexpr int32_t kNormal = 1;
  static constexpr int32_t kControl = 3;
  static constexpr int32_t kUserDefined = 4;
  static constexpr int32_t kUnused = 5;

  std::vector<std::string> tokens;  // normal ones in the alphabet of spell_bytes
  std::vector<int32_t> kinds;
  std::vector<std::string> merges;  // "left right", first merged first
  std::string pre_tokenizer;
  std::optional<Token> begin_of_text, end_of_text, end_of_turn;
  bool add_begin = false;
};

Vocabulary read_vocabulary(const Metadata& metadata);
void write_vocabulary(const Vocabulary& vocabulary, Metadata& metadata);

// GPT-2's printable alphabet: one character for each byte.
std::string spell_bytes(std::string_view bytes);
// The inverse. Anything outside the alphabet is kept.
std::string unspell_bytes(std::string_view spelling);

}  // namespace inferlab::engine
