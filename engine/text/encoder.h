// What differs between the two families of tokenizer.
#pragma once

#include <memory>

#include "engine/text/flat_map.h"
#include "engine/text/merger.h"
#include "engine/text/vocabulary.h"

namespace inferlab::engine {

class Encoder {
 public:
  explicit Encoder(const Vocabulary& vocabulary) : ids_(vocabulary.tokens.size()) {
    for (Token id = 0; id < std::ssize(vocabulary.tokens); ++id) ids_.insert(vocabulary.tokens[id], id);
  }
  virtual ~Encoder() = default;

  // Appends the tokens of text that holds no special token.
  virtual void encode(std::string_view text, Merger& merger, std::vector<Token>& out) const = 0;

 protected:
  [[nodiscard]] Token id_of(std::string_view spelling) const {
    const Token* id = ids_.find(spelling);
    return id != nullptr ? *id : kNoToken;
  }

 private:
  FlatMap<std::string_view, Token> ids_;
};

// These point into the vocabulary.
std::unique_ptr<Encoder> byte_level_encoder(const Vocabulary& vocabulary);
std::unique_ptr<Encoder> sentencepiece_encoder(const Vocabulary& vocabulary);

}  // namespace inferlab::engine
