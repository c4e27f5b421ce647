#pragma once

#include <optional>
#include <string>

#include "runners/protocol/process.h"

namespace inferlab::lab {

// Standard error. A terminal gets one line that is rewritten; a log gets a line every few seconds.
class Progress {
 public:
  explicit Progress(bool quiet);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  void say(const std::string& line);  // stays on the screen
  void update(const std::string& doing, std::optional<Seconds> left);
  void clear();

 private:
  bool quiet_;
  bool terminal_;
  bool showing_ = false;
  std::chrono::steady_clock::time_point next_line_;
};

}  // namespace inferlab::lab
