#include "engine/text/pre_tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>

#include "engine/error.h"
#include "engine/text/utf8.h"

namespace inferlab::engine {
namespace {

constexpr std::string_view kLlama3 =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kQwen2 =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kTekken =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|)"
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|)"
    R"(\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

// A published pattern, spelled so that PCRE2 reads it as llama.cpp does.
std::string for_pcre2(std::string_view published) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kChanges{{
      // Only ASCII letters have a case, and a combining mark is no letter.
      {"(?i:'s|'t|'re|'ve|'m|'ll|'d)", "'(?:[sStTmMdD]|[rRvV][eE]|[lL][lL])"},
      {R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])", R"([^\P{L}a-z])"},
      {R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])", R"([^\P{L}A-Z])"},
      // PCRE2's white space has U+180E, which Unicode's has not.
      {R"([^\s)", R"([^\t-\r\x{85}\p{Z})"},
      {R"(\s)", R"([\t-\r\x{85}\p{Z}])"},
      {R"(\S)", R"([^\t-\r\x{85}\p{Z}])"},
  }};
  std::string pattern(published);
  for (const auto& [from, to] : kChanges) pattern = replace_all(pattern, from, to);
  return pattern;
}

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

}  // namespace

std::span<const PreTokenizerRules> pre_tokenizers() {
  static const std::vector<PreTokenizerRules> rules{
      {{"gpt-2", "phi-2", "mpt", "olmo", "jais", "trillion", "granite-docling", "exaone4", "gigachat",
        "a.x-4.0", "mellum", "modern-bert", "roberta-bpe", "jina-es", "jina-de", "jina-v1-en", "jina-v2-es",
        "jina-v2-de", "jina-v2-code"},
       {kGpt2Pattern}},
      {{"smollm", "starcoder", "refact", "command-r", "codeshell", "exaone", "minerva-7b"},
       {R"(\p{N})", kGpt2Pattern}},
      {{"llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "pixtral", "midm-2.0", "lfm2",
        "jina-v5-nano"},
       {kLlama3},
       true,
       true},
      {{"dbrx", "smaug-bpe", "glm4", "chatglm-bpe"}, {kLlama3}},
      {{"qwen2", "deepseek-r1-qwen", "stablelm2", "megrez", "hunyuan", "solar-open", "grok-2", "kormo",
        "f2llmv2"},
       {kQwen2}},
      {{"tekken"}, {kTekken}, true, true}};
  return rules;
}

const PreTokenizerRules& find_pre_tokenizer(std::string_view name) {
  for (const PreTokenizerRules& rules : pre_tokenizers()) {
    if (std::ranges::count(rules.names, name) > 0) return rules;
  }
  if (name.empty() || name == "default") {
    throw Error(
        "the vocabulary does not say how to split text (tokenizer.ggml.pre); convert the model again");
  }
  throw Error(
      "the {:.40} pre-tokenizer is not supported; those of GPT-2, SmolLM, Llama 3, Qwen 2 and Tekken are",
      name);
}

struct PreTokenizer::Pattern {
  Owned<pcre2_code> code{nullptr, pcre2_code_free};
  Owned<pcre2_match_data> match{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Owned<pcre2_match_context> context{pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

PreTokenizer::PreTokenizer(const PreTokenizerRules& rules) {
  for (const std::string_view published : rules.patterns) {
    const std::string source = for_pcre2(published);
    int error = 0;
    size_t offset = 0;
    Pattern& pattern = *patterns_.emplace_back(std::make_shared<Pattern>());
    pattern.code.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(), PCRE2_UTF,
                                     &error, &offset, nullptr));
    if (!pattern.code)
      throw Error("PCRE2 cannot compile the {} pre-tokenizer (error {})", rules.names[0], error);
    pcre2_jit_compile(pattern.code.get(), PCRE2_JIT_COMPLETE);
    // These patterns step back over a word at most a few times, but a word may be megabytes long.
    pcre2_set_match_limit(pattern.context.get(), UINT32_MAX);
  }
}

void PreTokenizer::split(std::string_view text, const Sink& sink) const {
  const std::string mended = mend_utf8(text);
  // PCRE2 must not see surrogates. Private-use characters are as long, and no letters, digits or spaces
  // either.
  std::string subject = mended;
  for (size_t at = subject.find('\xed'); at != std::string::npos; at = subject.find('\xed', at + 1)) {
    if ((subject[at + 1] & 0x20) != 0) subject[at] = '\xee';
  }
  split_with(0, subject,
             [&](std::string_view word) { sink({&mended[word.data() - subject.data()], word.size()}); });
}

void PreTokenizer::split_with(size_t pattern, std::string_view text, const Sink& sink) const {
  if (text.empty()) return;
  if (pattern == patterns_.size()) return sink(text);
  const auto& [code, match, context] = *patterns_[pattern];
  size_t at = 0;
  while (at < text.size()) {
    const int found = pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                                  PCRE2_NO_UTF_CHECK, match.get(), context.get());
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
