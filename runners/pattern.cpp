#include "runners/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>

#include "results-schema/error.h"

namespace inferlab::lab {
namespace {

PCRE2_SPTR bytes(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
}

std::string message(int code) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

}  // namespace

Pattern::Pattern(std::string_view expression) {
  int error = 0;
  size_t offset = 0;
  code_.reset(pcre2_compile(bytes(expression), expression.size(), 0, &error, &offset, nullptr),
              pcre2_code_free);
  if (!code_) throw Error("\"{}\" is not a regular expression: {}", expression, message(error));
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

size_t Pattern::groups() const {
  uint32_t count = 0;
  pcre2_pattern_info(code_.get(), PCRE2_INFO_CAPTURECOUNT, &count);
  return count;
}

std::optional<Pattern::Match> Pattern::find(std::string_view text, size_t from) const {
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> data(
      pcre2_match_data_create_from_pattern(code_.get(), nullptr), pcre2_match_data_free);
  const int found = pcre2_match(code_.get(), bytes(text), text.size(), from, 0, data.get(), nullptr);
  if (found == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (found < 0) throw Error("cannot search the text: {}", message(found));
  const size_t* bounds = pcre2_get_ovector_pointer(data.get());
  Match match{std::vector<std::string>(groups() + 1), bounds[1]};
  for (int i = 0; i < found; ++i) {
    if (bounds[2 * i] != PCRE2_UNSET)
      match.groups[i] = text.substr(bounds[2 * i], bounds[2 * i + 1] - bounds[2 * i]);
  }
  return match;
}

std::vector<Pattern::Match> Pattern::find_all(std::string_view text) const {
  std::vector<Match> all;
  for (size_t from = 0; from < text.size();) {
    std::optional<Match> match = find(text, from);
    if (!match) break;
    from = std::max(match->end, from + 1);
    all.push_back(*std::move(match));
  }
  return all;
}

std::string Pattern::replace(std::string_view text, std::string_view with) const {
  constexpr uint32_t kOptions =
      PCRE2_SUBSTITUTE_GLOBAL | PCRE2_SUBSTITUTE_OVERFLOW_LENGTH | PCRE2_SUBSTITUTE_UNSET_EMPTY;
  for (size_t length = text.size() + 1;;) {
    std::string out(length, '\0');
    const int result =
        pcre2_substitute(code_.get(), bytes(text), text.size(), 0, kOptions, nullptr, nullptr, bytes(with),
                         with.size(), reinterpret_cast<PCRE2_UCHAR*>(out.data()), &length);
    if (result >= 0) return out.substr(0, length);
    if (result != PCRE2_ERROR_NOMEMORY) throw Error("cannot search the text: {}", message(result));
  }
}

}  // namespace inferlab::lab
