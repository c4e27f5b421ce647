#pragma once

#include <memory>
#include <span>

#include "engine/text/vocabulary.h"

namespace inferlab::engine {

class Encoder;
class SpecialMatcher;

struct EncodeOptions {
  bool add_special = true;  // the begin-of-text and end-of-text tokens, where the vocabulary asks for them
  // Control tokens written out in the text. User-defined ones are always recognised.
  bool parse_special = true;
};

// Byte-level BPE or SentencePiece, with llama.cpp's token ids. One thread at a time.
class Tokenizer {
 public:
  explicit Tokenizer(Vocabulary vocabulary);
  Tokenizer(const Tokenizer&) = delete;
  Tokenizer& operator=(const Tokenizer&) = delete;
  ~Tokenizer();

  [[nodiscard]] std::vector<Token> encode(std::string_view text, EncodeOptions options = {}) const;

  // The text that encodes to these tokens: with control tokens written out, and no space that encode added.
  [[nodiscard]] std::string decode(std::span<const Token> tokens) const;

  // Ids between commas, blanks or brackets. Throws at anything that is no id of this vocabulary.
  [[nodiscard]] std::vector<Token> parse_ids(std::string_view list) const;

  // The bytes to show when a token is generated. Control tokens have none.
  [[nodiscard]] std::string piece(Token token) const;

  // The token that encode puts first, if any.
  [[nodiscard]] std::optional<Token> added_begin() const {
    return vocabulary_.add_begin ? vocabulary_.begin_of_text : std::nullopt;
  }

  [[nodiscard]] bool ends_generation(Token token) const {
    return token == vocabulary_.end_of_text || vocabulary_.other_ends.contains(token);
  }

 private:
  [[nodiscard]] int32_t kind(Token token) const;

  Vocabulary vocabulary_;
  std::unique_ptr<const Encoder> encoder_;
  std::unique_ptr<const SpecialMatcher> all_special_, user_defined_;
};

}  // namespace inferlab::engine
