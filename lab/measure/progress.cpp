#include "lab/measure/progress.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>

#include "lab/report/text.h"

namespace inferlab::lab {

Progress::Progress(bool quiet) : quiet_(quiet), terminal_(isatty(STDERR_FILENO) != 0) {}

void Progress::clear() {
  if (showing_) std::fputs("\r\x1b[K", stderr);
  showing_ = false;
}

void Progress::say(const std::string& line) {
  clear();
  if (!quiet_) fmt::print(stderr, "{}\n", printable(line));
}

void Progress::update(const std::string& doing, std::optional<Seconds> left) {
  const auto now = std::chrono::steady_clock::now();
  if (quiet_ || (!terminal_ && now < next_line_)) return;
  next_line_ = now + std::chrono::seconds(left ? 10 : 2);
  const auto seconds = static_cast<int64_t>(std::ceil(left.value_or(Seconds(0)).count()));
  const std::string line =
      (left ? fmt::format("about {}:{:02} left; ", seconds / 60, seconds % 60) : "") + printable(doing);
  if (!terminal_) return say(line);
  winsize window{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
  fmt::print(stderr, "\r{}\x1b[K", line.substr(0, window.ws_col > 0 ? window.ws_col - 1 : 79));
  showing_ = true;
}

}  // namespace inferlab::lab
