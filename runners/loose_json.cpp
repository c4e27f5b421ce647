#include "runners/loose_json.h"

#include "results-schema/error.h"
#include "runners/pattern.h"

namespace inferlab::lab {

std::optional<LooseObject> leading_object(std::string_view text) {
  constexpr int kDeepest = 32;
  static const Pattern not_a_number(R"("(?:[^"\\]++|\\.)*+"(*SKIP)(*FAIL)|-?\b(?:NaN|Infinity|nan|inf)\b)");
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') quoted = !quoted;
    if (quoted) {
      i += c == '\\' ? 1 : 0;
      continue;
    }
    depth += c == '{' || c == '[' ? 1 : c == '}' || c == ']' ? -1 : 0;
    if (depth > kDeepest) throw Error("JSON that is nested more than {} deep", kDeepest);
    if (depth > 0) continue;
    try {
      return LooseObject{
          nlohmann::json::parse(not_a_number.replace(text.substr(0, i + 1), "null"), nullptr, true, true),
          i + 1};
    } catch (const nlohmann::json::exception& error) {
      const std::string_view message = error.what();
      throw Error("the object that starts here is not valid JSON; within it, {}",
                  message.substr(message.find(' ') + 1));
    }
  }
  return std::nullopt;
}

}  // namespace inferlab::lab
