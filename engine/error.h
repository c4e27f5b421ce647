#pragma once

#include <fmt/format.h>

#include <stdexcept>

namespace inferlab::engine {

// Messages quote names from files, which must not end the line, steer a terminal or fill a log.
inline std::string printable(std::string_view message) {
  constexpr size_t kKept = 1000;  // bytes at each end
  const std::string brief = message.size() > 3 * kKept ? fmt::format("{}...{}", message.substr(0, kKept),
                                                                     message.substr(message.size() - kKept))
                                                       : std::string(message);
  std::string out;
  for (const unsigned char c : brief) {
    out += c < ' ' || c == 0x7f ? fmt::format("\\x{:02x}", c) : std::string(1, static_cast<char>(c));
  }
  return out;
}

// Bad input. The message says what, where and what to do.
struct Error : std::runtime_error {
  template <class... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(printable(fmt::format(format, std::forward<Args>(args)...))) {}
};

// Runs `read`, and puts the file's name in front of whatever it throws.
decltype(auto) in_file(std::string_view file, auto&& read) {
  try {
    return read();
  } catch (const std::bad_alloc&) {
    throw Error("{}: there is not enough memory to read it", file);
  } catch (const std::exception& error) {
    throw Error("{}: {}", file, error.what());
  }
}

}  // namespace inferlab::engine
