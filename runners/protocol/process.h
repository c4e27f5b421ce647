// Child processes. Each is killed, with all that it started, if the lab dies, however it dies.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <array>
#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "results-schema/cell.h"

namespace inferlab::lab {

using Seconds = std::chrono::duration<double>;

class Descriptor {
 public:
  // Throws the current errno if `fd` is negative.
  Descriptor(int fd, std::string_view what);
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  [[nodiscard]] int get() const { return fd_; }

 private:
  int fd_;
};

struct Command {
  std::vector<std::string> words;
  Settings environment = {};  // on top of the lab's
  std::filesystem::path folder = {};
  bool discards_output = false;  // when it is run to its end
  // It starts on the same CPU as all others that have this, and is free to leave. Two CPUs of a virtual
  // machine can differ twofold in speed for seconds on end.
  bool placed = false;
};

// A process in a group of its own. The group does not outlive this object.
class Child {
 public:
  Child(const Command& command, const std::array<int, 3>& streams);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  // Whether it ends by itself in that time.
  [[nodiscard]] bool await(Seconds timeout) const;
  // Gives the status as waitpid does, and may be called once.
  int end(rusage* usage = nullptr);
  [[nodiscard]] pid_t pid() const { return pid_; }  // 0 after that

 private:
  pid_t pid_;
  pid_t guard_;
};

struct Finished {
  bool ok;
  std::string ending;  // "exit code 1", "signal 11 (Segmentation fault)"
  std::string out;
  std::string err;
  bool timed_out = false;
  Seconds wall{};
  // With the processes that it waited for.
  Seconds cpu{};
  double peak_memory = 0;  // bytes, of the largest
};

Finished run_to_end(const Command& command, Seconds timeout = Seconds::max());

// The size after `key` in one of /proc's lists, such as "VmHWM:" in a process's status. 0 if it is absent.
double bytes_in(const std::string& file, std::string_view key);

// The last lines of a program's output.
std::string tail(std::string_view text, size_t lines);

// A process that exchanges lines with the lab and is stopped between exchanges.
class Resident {
 public:
  explicit Resident(const Command& command);

  enum class Failure : uint8_t { none, ended, timed_out };
  struct Reply {
    Failure failure;
    std::string text;  // the line, or how the process ended
  };

  void send(const std::string& line);
  // Lets the process run until it answers, or for `turn`; then there is nothing yet, and it can be resumed
  // again. The timeout is for its own running time since the line was sent.
  std::optional<Reply> resume(Seconds timeout, Seconds turn = Seconds::max());

  // For one that is never stopped: whether it writes something in that time.
  [[nodiscard]] bool speaks(Seconds timeout) const;
  // Closes its input, and gives it time to end.
  void finish(Seconds timeout);

  // How long it has been let run since the line was sent.
  [[nodiscard]] Seconds ran() const { return ran_; }
  // How long it was stopped within a span of CLOCK_MONOTONIC that began after the line was sent.
  [[nodiscard]] Seconds stopped_between(Seconds from, Seconds to) const;
  [[nodiscard]] pid_t pid() const { return child_->pid(); }

 private:
  Reply ended();

  Descriptor errors_;
  std::optional<Descriptor> socket_;
  std::optional<Child> child_;
  std::string reply_;
  std::vector<std::pair<Seconds, Seconds>> turns_;  // since the line was sent
  Seconds ran_{};
};

}  // namespace inferlab::lab
