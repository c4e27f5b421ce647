#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace inferlab::engine {

inline constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

struct PreTokenizerRules {
  std::vector<std::string_view> names;  // as in tokenizer.ggml.pre; the first is the one we write
  // As in tokenizer.json. Each splits the words that the one before left.
  std::vector<std::string_view> patterns;
  bool whole_words_first = false;  // a word that is a token skips the merges
  bool add_begin = false;          // unless the file says
};

std::span<const PreTokenizerRules> pre_tokenizers();
const PreTokenizerRules& find_pre_tokenizer(std::string_view name);

// Cuts text into the words inside which BPE may merge.
class PreTokenizer {
 public:
  using Sink = std::function<void(std::string_view)>;

  explicit PreTokenizer(const PreTokenizerRules& rules);

  // The words, in order, make up mend_utf8(text).
  void split(std::string_view text, const Sink& sink) const;

 private:
  struct Pattern;

  void split_with(size_t pattern, std::string_view text, const Sink& sink) const;

  std::vector<std::shared_ptr<Pattern>> patterns_;
};

}  // namespace inferlab::engine
