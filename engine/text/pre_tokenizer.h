#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace inferlab::engine {

struct PreTokenizerRules {
  std::string_view name;                   // as in tokenizer.ggml.pre
  std::vector<std::string_view> patterns;  // each splits the pieces that the one before left
  bool whole_pieces_first;                 // a piece that is a token skips the merges
};

std::span<const PreTokenizerRules> pre_tokenizers();

// Cuts text into the pieces inside which BPE may merge. Bytes that are not UTF-8 become pieces of their own.
class PreTokenizer {
 public:
  using Sink = std::function<void(std::string_view)>;

  explicit PreTokenizer(const PreTokenizerRules& rules);

  // The pieces, in order, make up the whole text.
  void split(std::string_view text, const Sink& sink) const { split_with(0, text, sink); }

 private:
  struct Pattern;

  void split_with(size_t pattern, std::string_view text, const Sink& sink) const;

  std::vector<std::shared_ptr<Pattern>> patterns_;
};

}  // namespace inferlab::engine
