// GPT-2's BPE: words from a pre-tokenizer, a symbol for each byte, and a ranked list of merges.
#include <algorithm>
#include <array>

#include "engine/text/encoder.h"
#include "engine/text/pre_tokenizer.h"

namespace inferlab::engine {
namespace {

class ByteLevel final : public Encoder {
 public:
  explicit ByteLevel(const Vocabulary& vocabulary)
      : Encoder(vocabulary),
        rules_(find_pre_tokenizer(vocabulary.pre_tokenizer)),
        pre_tokenizer_(rules_),
        merges_(vocabulary.merges.size()) {
    for (size_t byte = 0; byte < byte_tokens_.size(); ++byte) {
      byte_tokens_[byte] = id_of(spell_bytes(std::string(1, static_cast<char>(byte))));
    }
    std::string joined;
    for (uint32_t rank = 0; rank < vocabulary.merges.size(); ++rank) {
      const auto [left_text, right_text] = split_merge(vocabulary.merges[rank]);
      const Token left = id_of(left_text);
      const Token right = id_of(right_text);
      const Token result = id_of(joined.assign(left_text).append(right_text));
      if (std::min({left, right, result}) != kNoToken) merges_.insert(pair_key(left, right), {rank, result});
    }
  }

  void encode(std::string_view text, Merger& merger, std::vector<Token>& out) const override {
    pre_tokenizer_.split(text, [&](std::string_view word) { encode_word(word, merger, out); });
  }

 private:
  void encode_word(std::string_view word, Merger& merger, std::vector<Token>& out) const {
    if (const Token whole = rules_.whole_words_first ? id_of(spell_bytes(word)) : kNoToken;
        whole != kNoToken) {
      return out.push_back(whole);
    }
    for (const unsigned char byte : word) merger.add(byte_tokens_[byte], 1);
    merger.finish(
        [&](const Merger::Symbol& left, const Merger::Symbol& right) {
          const Merge* merge = merges_.find(pair_key(left.token, right.token));
          return merge != nullptr ? std::optional(*merge) : std::nullopt;
        },
        [&](const Merger::Symbol& symbol) {
          if (symbol.token != kNoToken) out.push_back(symbol.token);
        });
  }

  const PreTokenizerRules& rules_;
  PreTokenizer pre_tokenizer_;
  FlatMap<uint64_t, Merge> merges_;
  std::array<Token, 256> byte_tokens_{};
};

}  // namespace

std::unique_ptr<Encoder> byte_level_encoder(const Vocabulary& vocabulary) {
  return std::make_unique<ByteLevel>(vocabulary);
}

}  // namespace inferlab::engine
