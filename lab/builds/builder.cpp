#include "lab/builds/builder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <random>

#include "lab/hash.h"
#include "lab/host/conditions.h"
#include "results-schema/error.h"

namespace inferlab::lab {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLinks = "links";  // beside bin/ and lib/

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// What decides a build's output beside its source and command.
std::string toolchain() {
  const Finished versions =
      run_to_end({{"sh", "-c",
                   "${CXX:-c++} --version; ${CC:-cc} --version; clang++ --version; mold --version; "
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

// Every revision is built at the same path, so that unchanged sources give the same objects and ccache finds
// them, and in an empty folder, so that no cached CMake setting passes from one side to the other.
fs::path compile(const Builder& builder, const Side& side) {
  const std::string tree =
      builder.repository->find_tree(side.dirty_tree.empty() ? side.commit : side.dirty_tree).value_or("");
  const std::string& command = builder.variants.at(side.variant);
  fs::path result = builder.cache / "builds" / hash_of({tree, command, toolchain()});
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
  if (std::ranges::none_of(
          runners(), [&](const Runner& runner) { return fs::exists(output / "bin" / runner.program()); })) {
    throw BuildFailure("the build of {} left no worker, such as {}, in $LAB_BUILD/bin", side.label,
                       runners().front().program());
  }
  const fs::path kept = source / ".lab-kept";
  fs::create_directories(kept);
  for (const char* part : {"bin", "lib"}) {
    if (fs::exists(output / part)) fs::rename(output / part, kept / part);
  }
  for (const Runner& runner : runners()) {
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
  fs::rename(kept, result);
  fs::remove_all(source);  // so that no run path can lead one side to the other's libraries
  return result;
}

// A program of ours stands for its folder. Any other program is taken to be a worker for every runner.
std::map<std::string, Command> find_workers(const fs::path& path, const Settings& environment) {
  const std::string name = path.filename();
  const bool is_folder = fs::is_directory(path);
  if (!is_folder && access(path.c_str(), X_OK) != 0) {
    throw Error("{} is neither a program nor a folder with workers in it", path.string());
  }
  const fs::path folder = !is_folder                       ? path.parent_path()
                          : fs::is_directory(path / "bin") ? path / "bin"
                                                           : path;
  const bool ours = is_folder || name == "lab" || name == "lab-engine" || name.starts_with("lab-worker-");
  std::map<std::string, Command> workers;
  for (const Runner& runner : runners()) {
    const fs::path program = ours ? folder / runner.program() : path;
    if (fs::exists(program)) workers[runner.name] = {{program}, environment};
  }
  if (workers.empty()) {
    throw Error("{} has no worker, such as {}", folder.string(), runners().front().program());
  }
  return workers;
}

}  // namespace

std::unique_ptr<Worker> Runnable::start(const Cell& cell, uint32_t link_seed, Seconds timeout) {
  const auto worker = workers.find(cell["runner"]);
  if (worker == workers.end()) {
    throw WorkerFailure(Status::unsupported, fmt::format("this build has no {} worker", cell["runner"]));
  }
  Command command = worker->second;
  if (link_seed != 0) command.words.front() = relinkers.at(worker->first).program(link_seed);
  return start_worker(command, timeout);
}

bool Builder::can_build(const Side& side) const {
  if (!side.path.empty()) return true;
  return repository != nullptr && !side.commit.empty() && variants.contains(side.variant) &&
         repository->find_tree(side.dirty_tree.empty() ? side.commit : side.dirty_tree);
}

Runnable Builder::build(const Side& side) const {
  Runnable runnable;
  if (side.path.empty()) {
    const fs::path folder = compile(*this, side);
    const std::string inherited = variable("LD_LIBRARY_PATH");
    const std::string libraries =
        fmt::format("{0}/lib:{0}/bin{1}{2}", folder.string(), inherited.empty() ? "" : ":", inherited);
    runnable.workers = find_workers(folder, {{"LD_LIBRARY_PATH", libraries}});
    // Whatever the build made counts, since a worker may open it later.
    std::vector<fs::path> files(fs::recursive_directory_iterator(folder), {});
    std::erase_if(files, [&](const fs::path& file) {
      return !fs::is_regular_file(file) || *file.lexically_relative(folder).begin() == kLinks;
    });
    runnable.build.binary_hash = hash_of_files(files);
    for (const auto& [runner, command] : runnable.workers) {
      const fs::path kit = folder / kLinks / find_runner(runner).program();
      if (fs::exists(kit)) runnable.relinkers.emplace(runner, kit);
    }
    if (runnable.relinkers.size() < runnable.workers.size()) runnable.relinkers.clear();
  } else {
    runnable.workers = find_workers(side.path, {});
  }

  Build& build = runnable.build;
  for (const auto& [runner, command] : runnable.workers) {
    std::vector<fs::path> files{command.words.front()};
    try {
      const Worker::Listing listing = start_worker(command, timeout)->list();
      build.compiler = listing.compiler;
      build.flags = listing.flags;
      runnable.offers = listing.offers;
      runnable.unused_isas = listing.unused_isas;
      files.insert(files.end(), listing.mapped_files.begin(), listing.mapped_files.end());
    } catch (const WorkerFailure& failure) {
      if (!side.path.empty()) {
        throw Error("{} does not answer as a worker: {}", command.words.front(), failure.what());
      }
      // Its cells will fail in the same way, and that is the result.
      announce(fmt::format("the {} worker of {} does not start: {}", runner, side.label, failure.what()));
    }
    // Nothing tells what else a script from outside reads, so it is never taken for one that was measured
    // before.
    std::string start(2, ' ');
    std::ifstream(command.words.front()).read(start.data(), 2);
    const bool unknowable = !side.path.empty() && start == "#!";
    build.binary_hash = hash_of(
        {build.binary_hash, hash_of_files(files), unknowable ? std::to_string(std::random_device()()) : ""});
  }
  build.commit = side.commit;
  build.dirty_tree = side.dirty_tree;
  build.variant = side.variant;
  build.id = hash_of(
      {build.commit, build.dirty_tree, build.variant, build.compiler, build.flags, build.binary_hash});
  return runnable;
}

}  // namespace inferlab::lab
