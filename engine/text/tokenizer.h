#pragma once

#include <array>
#include <unordered_map>

#include "engine/text/pre_tokenizer.h"
#include "engine/text/vocabulary.h"

namespace inferlab::engine {

// Byte-level BPE. One thread at a time.
class Tokenizer {
 public:
  explicit Tokenizer(Vocabulary vocabulary);
  Tokenizer(const Tokenizer&) = delete;
  Tokenizer& operator=(const Tokenizer&) = delete;
  ~Tokenizer() = default;

  // Special tokens written out in the text are recognised. The begin-of-text token is added if the vocabulary
  // asks for it. A byte that has no token is dropped, as llama.cpp and transformers do.
  [[nodiscard]] std::vector<Token> encode(std::string_view text) const;

  // The bytes that a token stands for. Control tokens stand for none.
  [[nodiscard]] std::string_view piece(Token token) const;

  [[nodiscard]] bool ends_generation(Token token) const {
    return token == vocabulary_.end_of_text || token == vocabulary_.end_of_turn;
  }

 private:
  struct Merge {
    int32_t rank;
    Token result;
  };
  struct Workspace;

  void encode_piece(std::string_view piece, Workspace& work, std::vector<Token>& out) const;
  [[nodiscard]] std::optional<Token> special_at(std::string_view text) const;

  Vocabulary vocabulary_;  // with its tokens turned into bytes
  const PreTokenizerRules* rules_;
  PreTokenizer pre_tokenizer_;
  std::unordered_map<std::string_view, Token> by_bytes_;
  std::unordered_map<uint64_t, Merge> merges_;
  std::array<std::optional<Token>, 256> byte_tokens_{};
  std::array<std::vector<Token>, 256> specials_;  // by first byte, longest first
};

}  // namespace inferlab::engine
