#include "runners/protocol/names.h"

#include <fmt/format.h>

#include <regex>

namespace inferlab {

std::optional<TestName> TestName::parse(const std::string& text) {
  static const std::regex pattern(R"(([a-z]{1,12}) ?(\d{1,7})(?: ?@ ?d(\d{1,7}))?)");
  if (text == "load") return TestName{text, 0, 0};
  std::smatch parts;
  if (!std::regex_match(text, parts, pattern) || parts[1] == "load") return std::nullopt;
  const TestName test{parts[1], std::stoul(parts[2]), parts[3].matched ? std::stoul(parts[3]) : 0};
  return test.tokens > 0 && test.tokens + test.depth <= kLargest ? std::optional(test) : std::nullopt;
}

std::string TestName::text() const {
  if (tokens == 0) return kind;
  return fmt::format("{}{}{}", kind, tokens, depth > 0 ? fmt::format("@d{}", depth) : "");
}

std::optional<KernelName> KernelName::parse(const std::string& text) {
  static const std::regex pattern(R"(([a-z_]{1,32})-([1-9]\d{0,6})(?:x([1-9]\d{0,6})(?:x([1-9]\d{0,6}))?)?)");
  std::smatch parts;
  if (!std::regex_match(text, parts, pattern)) return std::nullopt;
  KernelName kernel{parts[1], {}};
  for (size_t i = 2; i < parts.size() && parts[i].matched; ++i) {
    if (kernel.sizes.emplace_back(std::stoul(parts[i])) > kLargest) return std::nullopt;
  }
  return kernel;
}

}  // namespace inferlab
