#include "engine/text/pre_tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "engine/error.h"

namespace inferlab::engine {

std::span<const PreTokenizerRules> pre_tokenizers() {
  constexpr std::string_view kGpt2 =
      R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
  constexpr std::string_view kLlama3 =
      R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  static const std::vector<PreTokenizerRules> rules{
      {"gpt-2", {kGpt2}, false}, {"smollm", {R"(\p{N})", kGpt2}, false}, {"llama-bpe", {kLlama3}, true}};
  return rules;
}

struct PreTokenizer::Pattern {
  std::unique_ptr<pcre2_code, void (*)(pcre2_code*)> code{nullptr, pcre2_code_free};
  std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match{pcre2_match_data_create(1, nullptr),
                                                                       pcre2_match_data_free};
};

PreTokenizer::PreTokenizer(const PreTokenizerRules& rules) {
  for (const std::string_view source : rules.patterns) {
    int error = 0;
    size_t offset = 0;
    Pattern& pattern = *patterns_.emplace_back(std::make_shared<Pattern>());
    pattern.code.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                                     PCRE2_UTF | PCRE2_UCP | PCRE2_MATCH_INVALID_UTF, &error, &offset,
                                     nullptr));
    if (!pattern.code) throw Error("PCRE2 cannot compile the {} pre-tokenizer (error {})", rules.name, error);
    // The interpreter checks the rest of the text for bad UTF-8 at every match; compiled code does not.
    pcre2_jit_compile(pattern.code.get(), PCRE2_JIT_COMPLETE);
  }
}

void PreTokenizer::split_with(size_t pattern, std::string_view text, const Sink& sink) const {
  if (text.empty()) return;
  if (pattern == patterns_.size()) return sink(text);
  const auto& [code, match] = *patterns_[pattern];
  size_t at = 0;
  while (at < text.size()) {
    const int found = pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at, 0,
                                  match.get(), nullptr);
    if (found == PCRE2_ERROR_NOMATCH) break;
    if (found < 0) throw Error("PCRE2 cannot split the text (error {})", found);
    const size_t* range = pcre2_get_ovector_pointer(match.get());
    split_with(pattern + 1, text.substr(at, range[0] - at), sink);
    split_with(pattern + 1, text.substr(range[0], range[1] - range[0]), sink);
    at = range[1];
  }
  split_with(pattern + 1, text.substr(at), sink);
}

}  // namespace inferlab::engine
