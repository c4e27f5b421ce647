#include "lab/builds/compile.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <fstream>

#include "lab/host/conditions.h"
#include "runners/hash.h"

namespace inferlab::lab {
namespace {

namespace fs = std::filesystem;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// What decides a build's output beside its source and command.
std::string toolchain() {
  const Finished versions =
      run_to_end({{"sh", "-c",
                   "${CXX:-c++} --version; ${CC:-cc} --version; clang++ --version; mold --version; "
                   "nvcc --version; icpx --version; ls /usr/include/CL; ldconfig -p | grep libcuda; "
                   "grep -m1 -E '^(flags|Features)' /proc/cpuinfo"}});
  return hash_of({versions.out, variable("CXXFLAGS"), variable("CFLAGS"), variable("LDFLAGS")});
}

// From the first line that looks like the cause, since a parallel build goes on for a while after it.
std::string failure_excerpt(const std::string& log) {
  size_t cause = std::string::npos;
  for (const char* sign : {"error:", "CMake Error", "undefined reference"}) {
    cause = std::min(cause, log.find(sign));
  }
  if (cause == std::string::npos) return tail(log, 15);
  const size_t begin = log.rfind('\n', cause) + 1;
  size_t end = begin;
  for (int line = 0; line < 10 && end < log.size(); ++line) {
    end = std::min(log.find('\n', end), log.size() - 1) + 1;
  }
  return tail(log.substr(begin, end - begin), 10);
}

void keep_workers(const Builder& builder, const Side& side, const fs::path& output, const fs::path& kept) {
  if (std::ranges::none_of(own_runners(), [&](const Runner& runner) {
        return fs::exists(output / "bin" / runner.program());
      })) {
    throw BuildFailure("the build of {} left no worker, such as {}, in $LAB_BUILD/bin", side.label,
                       own_runners().front().program());
  }
  fs::create_directories(kept);
  for (const char* part : {"bin", "lib"}) {
    if (fs::exists(output / part)) fs::rename(output / part, kept / part);
  }
  for (const Runner& runner : own_runners()) {
    try {
      unpack_link(kept / "bin" / runner.program(), kept / kLinks / runner.program());
    } catch (const Error& error) {
      builder.announce(error.what());
    }
  }
  std::vector<fs::path> rest(fs::recursive_directory_iterator(kept), {});
  for (const fs::path& file : rest) {
    if (file.string().ends_with(".repro.tar")) fs::remove(file);
  }
}

}  // namespace

// Every revision is built at the same path, so that unchanged sources give the same objects and ccache finds
// them, and in an empty folder, so that no cached CMake setting passes from one side to the other.
fs::path compile(const Builder& builder, const Side& side) {
  const std::string tree =
      builder.repository->find_tree(side.dirty_tree.empty() ? side.commit : side.dirty_tree).value_or("");
  const std::string& command = builder.variants.at(side.variant);
  if (!side.runner.empty() && command.find("INFERLAB_WORKERS_ONLY") != std::string::npos) {
    throw Error(
        "to measure revisions with the {} runner, give your build command in lab.toml: [build] command = "
        "\"...\"",
        side.runner);
  }
  fs::path result = builder.cache / "builds" / hash_of({tree, command, toolchain(), side.runner});
  fs::create_directories(result.parent_path());
  // The host's lock does not cover other hosts that share this cache.
  const Descriptor lock(open((builder.cache / "work.lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666),
                        "open the cache's lock");
  flock(lock.get(), LOCK_EX);
  if (fs::exists(result)) return result;

  builder.announce("building " + side.label);
  const fs::path source = builder.cache / "work";
  const fs::path output = source / ".lab-build";
  fs::remove_all(source);
  builder.repository->export_tree(tree, source);
  fs::create_directories(output);
  Settings environment{{"LAB_SOURCE", source},
                       {"LAB_BUILD", output},
                       {"LAB_JOBS", std::to_string(allowed_cpus().count)},
                       {"LAB_LDFLAGS", relinkable_flags()}};
  const Finished finished = run_to_end({{"sh", "-ec", "exec 2>&1\n" + command}, environment, source});
  if (!finished.ok) {
    const fs::path log = result.string() + ".log";
    std::ofstream(log) << finished.out << finished.err;
    throw BuildFailure("the build of {} failed with {}:\n{}\nThe whole log is in {}", side.label,
                       finished.ending, failure_excerpt(finished.out + finished.err), log.string());
  }
  const fs::path kept = source / ".lab-kept";
  if (side.runner.empty()) {
    keep_workers(builder, side, output, kept);
  } else {
    const Runner& runner = find_runner(side.runner);
    gather_build(runner, source, kept / "bin");
    if (std::ranges::none_of(fs::directory_iterator(kept / "bin"), runner.outside->recognises) &&
        !runner.outside->recognises(kept)) {
      throw BuildFailure("the build of {} left nothing that the {} runner can use", side.label, side.runner);
    }
  }
  fs::rename(kept, result);
  fs::remove_all(source);  // so that no run path can lead one side to the other's libraries
  return result;
}

}  // namespace inferlab::lab
