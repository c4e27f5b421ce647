#include "runners/protocol/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <csignal>
#include <cstring>
#include <fstream>
#include <utility>

#include "results-schema/error.h"

namespace inferlab::lab {
namespace {

// Output goes to files in memory, which unlike pipes never fill up.
Descriptor memory_file() { return {memfd_create("output", MFD_CLOEXEC), "create a temporary file"}; }

std::string read_all(const Descriptor& file) {
  std::string text(lseek(file.get(), 0, SEEK_END), '\0');
  text.resize(std::max<ssize_t>(pread(file.get(), text.data(), text.size(), 0), 0));
  return text;
}

// Moves this process to the first or the last of its CPUs, without tying it there.
void move_to(bool last) {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  cpu_set_t one{};
  for (int i = 0; i < CPU_SETSIZE && CPU_COUNT(&one) == 0; ++i) {
    const int cpu = last ? CPU_SETSIZE - 1 - i : i;
    if (CPU_ISSET(cpu, &allowed)) CPU_SET(cpu, &one);
  }
  sched_setaffinity(0, sizeof one, &one);
  sched_setaffinity(0, sizeof allowed, &allowed);
}

// The lab has one thread, so the child may do more between fork and exec than POSIX promises.
pid_t start(const Command& command, const std::array<int, 3>& streams) {
  std::vector<std::string> words = command.words;
  std::vector<char*> argv(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
  const pid_t parent = getpid();
  if (command.placed) move_to(true);  // out of its way
  const pid_t pid = fork();
  if (pid < 0) throw Error("cannot start {}: {}", words.front(), std::strerror(errno));
  setpgid(pid, pid);  // on both sides, since either may run first
  if (pid > 0) return pid;

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (command.placed) move_to(false);
  for (int fd = 0; fd < 3; ++fd) dup2(streams[fd], fd);
  for (const auto& [name, value] : command.environment) setenv(name.c_str(), value.c_str(), 1);
  if (getppid() == parent && (command.folder.empty() || chdir(command.folder.c_str()) == 0)) {
    execvp(argv[0], argv.data());
  }
  dprintf(STDERR_FILENO, "cannot run %s: %s\n", argv[0], std::strerror(errno));
  _exit(127);
}

int wait_for(pid_t pid, rusage* usage = nullptr) {
  int status = 0;
  while (wait4(pid, &status, 0, usage) < 0 && errno == EINTR) continue;
  return status;
}

// A process that only waits for the lab to die, and then kills a group. The parent-death signal alone would
// reach a shell, but not the compilers or workers that the shell started.
pid_t start_guard(pid_t group) {
  const pid_t parent = getpid();
  sigset_t all{};
  sigset_t before{};
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &before);
  const pid_t pid = fork();
  if (pid != 0) {
    sigprocmask(SIG_SETMASK, &before, nullptr);
    return pid;
  }
  setpgid(0, 0);
  close_range(0, ~0U, 0);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  while (getppid() == parent) sigwaitinfo(&all, nullptr);
  kill(-group, SIGKILL);
  _exit(0);
}

Seconds now() { return std::chrono::steady_clock::now().time_since_epoch(); }

std::string describe(int status) {
  return WIFSIGNALED(status) ? fmt::format("signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)))
                             : fmt::format("exit code {}", WEXITSTATUS(status));
}

}  // namespace

Descriptor::Descriptor(int fd, std::string_view what) : fd_(fd) {
  if (fd < 0) throw Error("cannot {}: {}", what, std::strerror(errno));
}

Descriptor::~Descriptor() { close(fd_); }

Child::Child(const Command& command, const std::array<int, 3>& streams)
    : pid_(start(command, streams)), guard_(start_guard(pid_)) {}

Child::~Child() {
  if (pid_ > 0) end();
}

bool Child::await(Seconds timeout) const {
  sigset_t ending{};
  sigset_t before{};
  sigemptyset(&ending);
  sigaddset(&ending, SIGCHLD);
  sigprocmask(SIG_BLOCK, &ending, &before);
  siginfo_t info{};
  for (const Seconds start = now();
       waitid(P_PID, pid_, &info, WEXITED | WNOWAIT | WNOHANG) == 0 && info.si_pid == 0;) {
    const double left = std::min((timeout - (now() - start)).count(), 1e6);
    if (left <= 0) break;
    const timespec pause{static_cast<time_t>(left), static_cast<long>(1e9 * (left - std::floor(left)))};
    sigtimedwait(&ending, nullptr, &pause);
  }
  sigprocmask(SIG_SETMASK, &before, nullptr);
  return info.si_pid != 0;
}

int Child::end(rusage* usage) {
  kill(-pid_, SIGKILL);
  if (guard_ > 0 && kill(guard_, SIGKILL) == 0) wait_for(guard_);
  return wait_for(std::exchange(pid_, 0), usage);
}

Finished run_to_end(const Command& command, Seconds timeout) {
  const Descriptor nothing(open("/dev/null", O_RDWR | O_CLOEXEC), "open /dev/null");
  const Descriptor out = memory_file();
  const Descriptor err = memory_file();
  const Seconds start = now();
  Child child(command, {nothing.get(), command.discards_output ? nothing.get() : out.get(), err.get()});
  const bool ended = child.await(timeout);
  const Seconds wall = now() - start;
  rusage usage{};
  const int status = child.end(&usage);
  const auto seconds = [](const timeval& time) {
    return Seconds(time.tv_sec) + std::chrono::microseconds(time.tv_usec);
  };
  return {status == 0,
          describe(status),
          read_all(out),
          read_all(err),
          !ended,
          wall,
          seconds(usage.ru_utime) + seconds(usage.ru_stime),
          1024 * static_cast<double>(usage.ru_maxrss)};
}

double bytes_in(const std::string& file, std::string_view key) {
  std::ifstream in(file);
  for (std::string line; std::getline(in, line);) {
    if (line.starts_with(key)) return 1024 * std::stod(line.substr(key.size()));
  }
  return 0;
}

std::string tail(std::string_view text, size_t lines) {
  constexpr size_t kLongestLine = 400;
  text = text.substr(0, text.find_last_not_of("\r\n ") + 1);
  text = text.substr(text.size() - std::min(text.size(), lines * kLongestLine));
  size_t start = text.size();
  while (start > 0 && (text[start - 1] != '\n' || --lines > 0)) --start;
  return std::string(text.substr(start));
}

Resident::Resident(const Command& command) : errors_(memory_file()) {
  std::array ends{-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  socket_.emplace(ends[0], "create a socket pair");
  const Descriptor theirs(ends[1], "create a socket pair");
  child_.emplace(command, std::array{theirs.get(), theirs.get(), errors_.get()});
}

Resident::Reply Resident::ended() {
  const std::string ending = describe(child_->end());
  const std::string last_words = tail(read_all(errors_), 3);
  return {Failure::ended, last_words.empty() ? ending : fmt::format("{}: {}", ending, last_words)};
}

void Resident::send(const std::string& line) {
  reply_.clear();
  turns_.clear();
  ran_ = {};
  const std::string request = line + '\n';
  ::send(socket_->get(), request.data(), request.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

std::optional<Resident::Reply> Resident::resume(Seconds timeout, Seconds turn) {
  constexpr size_t kLongestReply = 16 << 20;
  if (pid() == 0) return Reply{Failure::ended, "an earlier failure"};
  const Seconds start = now();
  const Seconds allowed = std::min(turn, timeout - ran_);
  kill(-pid(), SIGCONT);

  while (!reply_.ends_with('\n')) {
    const double left = (start + allowed - now()).count();
    pollfd waiting{socket_->get(), POLLIN, 0};
    if (poll(&waiting, 1, static_cast<int>(std::clamp(std::ceil(1000 * left), 0.0, 1e9))) == 0) {
      if (allowed == turn) break;
      ended();
      return Reply{Failure::timed_out, ""};
    }
    std::array<char, 4096> chunk{};
    const ssize_t n = recv(socket_->get(), chunk.data(), chunk.size(), MSG_DONTWAIT);
    if (n < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    if (n <= 0 || reply_.size() > kLongestReply) return ended();
    reply_.append(chunk.data(), n);
  }
  // Even after its answer: a thread pool spins for a while, which would disturb the next arm.
  kill(-pid(), SIGSTOP);
  ran_ += turns_.emplace_back(start, now()).second - start;
  siginfo_t ignored{};
  waitid(P_PID, pid(), &ignored, WSTOPPED | WEXITED | WNOWAIT);
  return reply_.ends_with('\n') ? std::optional(Reply{Failure::none, reply_}) : std::nullopt;
}

bool Resident::speaks(Seconds timeout) const {
  pollfd waiting{socket_->get(), POLLIN, 0};
  char first = 0;
  return poll(&waiting, 1, static_cast<int>(1000 * timeout.count())) > 0 &&
         recv(socket_->get(), &first, 1, 0) > 0;
}

void Resident::finish(Seconds timeout) {
  shutdown(socket_->get(), SHUT_WR);
  if (pid() != 0 && child_->await(timeout)) child_->end();
}

Seconds Resident::stopped_between(Seconds from, Seconds to) const {
  Seconds stopped{};
  for (size_t i = 1; i < turns_.size(); ++i) {
    const Seconds stop = turns_[i - 1].second;
    const Seconds go = turns_[i].first;
    stopped += std::max(Seconds{}, std::min(go, to) - std::max(stop, from));
  }
  return stopped;
}

}  // namespace inferlab::lab
