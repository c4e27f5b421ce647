// SentencePiece's BPE: a symbol for each character, and neighbours merge when they spell a token, best score
// first.
#include <algorithm>
#include <array>
#include <bitset>

#include "engine/text/encoder.h"
#include "engine/text/utf8.h"

namespace inferlab::engine {
namespace {

// The first byte alone gives the length, even in text that is not UTF-8, as in llama.cpp.
std::string_view character_at(std::string_view text, size_t at) {
  return text.substr(at, utf8_length(text[at]));
}

// Orders floats from the highest down.
uint32_t rank_of(float score) {
  const auto bits = std::bit_cast<uint32_t>(score + 0.0F);  // which turns -0 into 0
  return bits >> 31 != 0 ? bits : bits ^ INT32_MAX;
}

// Which pairs of characters stand side by side in some token. It may say yes wrongly, but never no.
class Neighbours {
 public:
  void add(std::string_view pair) { bits_[place(pair)] = true; }
  [[nodiscard]] bool has(std::string_view pair) const { return bits_[place(pair)]; }

 private:
  static constexpr int kBits = 21;

  static size_t place(std::string_view pair) {
    uint64_t bytes = 0;
    for (const unsigned char byte : pair) bytes = bytes << 8 | byte;
    return bytes * 0x9e3779b97f4a7c15 >> (64 - kBits);
  }

  std::bitset<size_t{1} << kBits> bits_;
};

// Calls visit(offset of a character, that character with the one before it), from the second character on.
void for_each_pair(std::string_view text, const auto& visit) {
  for (size_t before = 0, at = 0; at < text.size();) {
    const size_t end = at + character_at(text, at).size();
    if (at > 0) visit(at, text.substr(before, end - before));
    before = std::exchange(at, end);
  }
}

class SentencePiece final : public Encoder {
 public:
  explicit SentencePiece(const Vocabulary& vocabulary) : Encoder(vocabulary), vocabulary_(vocabulary) {
    for (size_t byte = 0; byte < byte_tokens_.size(); ++byte) {
      const Token named = id_of(byte_token(byte));
      byte_tokens_[byte] = named != kNoToken ? named : id_of(std::string(1, static_cast<char>(byte)));
    }
    for (const std::string& token : vocabulary.tokens) {
      for_each_pair(token, [&](size_t /*at*/, std::string_view pair) { neighbours_.add(pair); });
    }
  }

  // The format has no words, but no merge can join characters that are neighbours in no token. Cutting there
  // keeps the time linear.
  void encode(std::string_view text, Merger& merger, std::vector<Token>& out) const override {
    std::string spelled = replace_all(text, " ", kSpaceMark);
    if (vocabulary_.add_space_prefix) spelled.insert(0, kSpaceMark);
    const std::string_view all = spelled;
    size_t begin = 0;
    for_each_pair(all, [&](size_t at, std::string_view pair) {
      if (neighbours_.has(pair)) return;
      encode_word(all.substr(begin, at - begin), merger, out);
      begin = at;
    });
    encode_word(all.substr(begin), merger, out);
  }

 private:
  void encode_word(std::string_view word, Merger& merger, std::vector<Token>& out) const {
    for (size_t at = 0; at < word.size(); at += utf8_length(word[at])) {
      merger.add(kNoToken, character_at(word, at).size());
    }
    merger.finish(
        [&](const Merger::Symbol& left, const Merger::Symbol& right) {
          const Token id = id_of(word.substr(left.begin, right.end - left.begin));
          return id != kNoToken ? std::optional(Merge{rank_of(vocabulary_.scores[id]), id}) : std::nullopt;
        },
        [&](const Merger::Symbol& symbol) {
          if (symbol.token != kNoToken) return out.push_back(symbol.token);
          encode_character(word.substr(symbol.begin, symbol.end - symbol.begin), out);
        });
  }

  void encode_character(std::string_view character, std::vector<Token>& out) const {
    const auto of_byte = [&](unsigned char byte) { return byte_tokens_[byte]; };
    if (const Token id = id_of(character); id != kNoToken) {
      out.push_back(id);
    } else if (std::ranges::count(character, kNoToken, of_byte) == 0) {
      std::ranges::transform(character, std::back_inserter(out), of_byte);
    } else if (vocabulary_.unknown) {
      out.push_back(*vocabulary_.unknown);
    }
  }

  const Vocabulary& vocabulary_;
  Neighbours neighbours_;
  std::array<Token, 256> byte_tokens_{};
};

}  // namespace

std::unique_ptr<Encoder> sentencepiece_encoder(const Vocabulary& vocabulary) {
  return std::make_unique<SentencePiece>(vocabulary);
}

}  // namespace inferlab::engine
