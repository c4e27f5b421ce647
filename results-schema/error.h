#pragma once

#include <fmt/format.h>

#include <stdexcept>

namespace inferlab::lab {

// Anything that ends a lab command with exit code 2. The message says what, where and what to do.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<const Args&...> text, const Args&... args)
      : std::runtime_error(fmt::vformat(text, fmt::make_format_args(args...))) {}
};

}  // namespace inferlab::lab
