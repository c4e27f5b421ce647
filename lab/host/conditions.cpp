#include "lab/host/conditions.h"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <fstream>

#include "lab/host/cpu_list.h"
#include "results-schema/error.h"

namespace inferlab::lab {
namespace {

std::string first_word(const std::string& path, std::string fallback) {
  std::ifstream(path) >> fallback;
  return fallback;
}

std::string lock_path() {
  const char* chosen = std::getenv("LAB_LOCK");
  return chosen != nullptr ? chosen : "/tmp/inferlab.lock";
}

// Another user's file in /tmp can be opened, but not with O_CREAT.
int open_lock() {
  const int fd = open(lock_path().c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_CREAT | O_EXCL, 0444);
  if (fd < 0) return open(lock_path().c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
  fchmod(fd, 0444);  // whatever the umask
  return fd;
}

}  // namespace

AllowedCpus allowed_cpus() {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  const CpuSet cpus;
  for (unsigned cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) hwloc_bitmap_set(cpus.get(), cpu);
  }
  return {cpu_list(cpus.get()), CPU_COUNT(&allowed)};
}

Run begin_run(const Host& host, std::string command) {
  const std::string cpus = allowed_cpus().list;
  utsname system{};
  uname(&system);
  Run run{.id = first_word("/proc/sys/kernel/random/uuid", ""),
          .host = host.id,
          .started = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))),
          .command = std::move(command),
          .lab_version = INFERLAB_VERSION,
          .kernel = system.release,
          .governor = first_word(
              fmt::format("/sys/devices/system/cpu/cpu{}/cpufreq/scaling_governor", std::stoi(cpus)), "none"),
          .cpus = cpus,
          .load = 0,
          .steal = {}};
  if (run.id.empty()) throw Error("cannot read /proc/sys/kernel/random/uuid; is /proc mounted?");
  getloadavg(&run.load, 1);
  return run;
}

// Steal is the eighth figure of the first line, and the last that is not part of another.
StealMeter::Ticks StealMeter::read() {
  std::ifstream stat("/proc/stat");
  std::string label;
  stat >> label;
  Ticks ticks{};
  for (int field = 0; field < 8 && stat >> ticks.stolen; ++field) ticks.total += ticks.stolen;
  return ticks;
}

double StealMeter::share() const {
  const Ticks now = read();
  return (now.stolen - start_.stolen) / std::max(now.total - start_.total, 1.0);
}

uint64_t available_memory() {
  const auto available = static_cast<uint64_t>(bytes_in("/proc/meminfo", "MemAvailable:"));
  uint64_t limit = 0;
  const bool limited =
      static_cast<bool>(std::ifstream("/sys/fs/cgroup/memory.max") >> limit);  // in a container
  return limited ? std::min(limit, available) : available;
}

HostLock::HostLock(const std::function<void()>& waiting)
    : file_(open_lock(), "open the lock " + lock_path()) {
  if (flock(file_.get(), LOCK_EX | LOCK_NB) == 0) return;
  waiting();
  if (flock(file_.get(), LOCK_EX) != 0) throw Error("cannot lock {}", lock_path());
}

}  // namespace inferlab::lab
