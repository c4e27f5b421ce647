#pragma once

#include <fmt/format.h>

#include <stdexcept>

namespace inferlab::engine {

// Bad input. The message says what, where and what to do.
struct Error : std::runtime_error {
  template <class... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// Runs `read`, and puts the file's name in front of whatever it throws.
decltype(auto) in_file(std::string_view file, auto&& read) {
  try {
    return read();
  } catch (const std::exception& error) {
    throw Error("{}: {}", file, error.what());
  }
}

}  // namespace inferlab::engine
