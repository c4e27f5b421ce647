#include "lab/builds/builder.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <random>
#include <set>

#include "lab/builds/compile.h"
#include "results-schema/error.h"
#include "runners/crossing.h"
#include "runners/hash.h"
#include "runners/protocol/invoked.h"

namespace inferlab::lab {
namespace {

namespace fs = std::filesystem;

// A program of ours stands for its folder. Any other program is taken to be a worker for every runner.
std::map<std::string, Command> find_workers(const fs::path& path, const Settings& environment) {
  const bool is_folder = fs::is_directory(path);
  if (!is_folder && access(path.c_str(), X_OK) != 0) {
    throw Error("{} is neither a program nor a folder with workers in it", path.string());
  }
  const fs::path folder = !is_folder                       ? path.parent_path()
                          : fs::is_directory(path / "bin") ? path / "bin"
                                                           : path;
  const bool ours = is_folder || holds_own_workers(path);
  std::map<std::string, Command> workers;
  for (const Runner& runner : own_runners()) {
    const fs::path program = ours ? folder / runner.program() : path;
    if (fs::exists(program)) workers[runner.name] = {{program}, environment};
  }
  if (workers.empty()) {
    throw Error("{} has no worker, such as {}", folder.string(), runners().front().program());
  }
  return workers;
}

// Nothing tells what else a script or a command line reads, so it is never taken for one that was measured
// before.
std::string salt(const Side& side, const fs::path& program) {
  std::string start(2, ' ');
  std::ifstream(program).read(start.data(), 2);
  return !side.command.empty() || (!side.path.empty() && start == "#!")
             ? std::to_string(std::random_device()())
             : "";
}

// A worker loads these only for a cell that needs one.
std::set<fs::path> drivers_beside(const fs::path& worker) {
  std::set<fs::path> drivers;
  std::error_code absent;
  for (const fs::path& file : fs::directory_iterator(worker.parent_path() / "../lib", absent)) {
    if (file.filename().string().starts_with("libinferlab-")) drivers.insert(file);
  }
  return drivers;
}

void take_listing(const Worker::Listing& listing, Runnable& runnable) {
  runnable.build.compiler = listing.compiler;
  runnable.build.flags = listing.flags;
  runnable.unused_isas = listing.unused_isas;
  runnable.devices = listing.devices;
  for (const auto& [axis, values] : listing.offers)
    std::ranges::copy(values, std::back_inserter(runnable.offers[axis]));
}

Runnable build_workers(const Builder& builder, const Side& side) {
  Runnable runnable;
  Build& build = runnable.build;
  if (side.path.empty()) {
    const fs::path folder = compile(builder, side);
    runnable.workers = find_workers(folder, library_path({folder / "lib", folder / "bin"}));
    // Whatever the build made counts, since a worker may open it later.
    std::vector<fs::path> files(fs::recursive_directory_iterator(folder), {});
    std::erase_if(files, [&](const fs::path& file) {
      return !fs::is_regular_file(file) || *file.lexically_relative(folder).begin() == kLinks;
    });
    build.binary_hash = hash_of_files(files);
    for (const auto& [runner, command] : runnable.workers) {
      const fs::path kit = folder / kLinks / find_runner(runner).program();
      if (fs::exists(kit)) runnable.relinkers.emplace(runner, kit);
    }
    if (runnable.relinkers.size() < runnable.workers.size()) runnable.relinkers.clear();
  } else {
    runnable.workers = find_workers(side.path, {});
  }

  for (const auto& [runner, command] : runnable.workers) {
    std::vector<fs::path> files{command.words.front()};
    std::ranges::copy(drivers_beside(files.front()), std::back_inserter(files));
    try {
      const Worker::Listing listing = start_worker(command, builder.timeout)->list();
      take_listing(listing, runnable);
      files.insert(files.end(), listing.mapped_files.begin(), listing.mapped_files.end());
    } catch (const WorkerFailure& failure) {
      if (!side.path.empty()) {
        throw Error("{} does not answer as a worker: {}", command.words.front(), failure.what());
      }
      // Its cells will fail in the same way, and that is the result.
      builder.announce(
          fmt::format("the {} worker of {} does not start: {}", runner, side.label, failure.what()));
    }
    build.binary_hash = hash_of({build.binary_hash, hash_of_files(files), salt(side, files.front())});
  }
  return runnable;
}

Runnable build_outside(const Builder& builder, const Side& side, std::span<const Cell> cells) try {
  std::set<std::string> wanted;
  for (const Cell& cell : cells) {
    const bool has_variant =
        !side.commit.empty() && side.variant == "default" && builder.variants.contains(variant_for(cell));
    wanted.insert(has_variant ? variant_for(cell) : "");
  }
  if (wanted.empty()) wanted.insert("");

  Runnable runnable;
  OutsideBuild& outside =
      runnable.outside.emplace(OutsideBuild{.runner = side.runner, .ways = {}, .path = side.path});
  // Backwards, so that the default build has the last word in the listing.
  for (const std::string& variant : std::vector(wanted.rbegin(), wanted.rend())) {
    Side source = side;
    if (!variant.empty()) source.label += "#" + (source.variant = variant);
    const fs::path path = side.commit.empty() ? side.path : compile(builder, source);
    const Ways& ways = outside.ways[variant] =
        find_runner(side.runner)
            .outside->attach(
                {path, side.command, builder.figures, builder.cache, builder.programs, builder.timeout});
    const Worker::Listing listing = (ways.resident ? ways.resident : ways.invoked)(builder.timeout)->list();
    take_listing(listing, runnable);
    if (!variant.empty()) runnable.unused_isas.clear();  // on purpose
    for (const Settings& axes : listing.cells) outside.cells.emplace_back(axes).set("runner", side.runner);
    std::ranges::copy(listing.mapped_files, std::back_inserter(outside.files));
    if (!side.commit.empty())
      std::ranges::copy(fs::directory_iterator(path / "bin"), std::back_inserter(outside.files));
    // Its place counts too: a copy elsewhere may find other files beside it.
    runnable.build.binary_hash = hash_of({runnable.build.binary_hash, hash_of_files(outside.files),
                                          side.path.lexically_normal().string(),
                                          salt(side, outside.files.empty() ? "" : outside.files.front())});
  }
  return runnable;
} catch (const WorkerFailure& failure) {
  throw Error("{} does not answer as a subject of the {} runner: {}", side.label, side.runner,
              failure.what());
}

}  // namespace

std::unique_ptr<Worker> Runnable::start(const Cell& cell, uint32_t link_seed, Seconds timeout) {
  const bool crossed = !cell[kAgainst].empty();
  std::unique_ptr<Worker> started;
  if (outside) {
    started = outside->start(cell, timeout);
  } else {
    const auto worker = workers.find(cell[crossed ? kAgainst : "runner"]);
    if (worker == workers.end()) {
      throw WorkerFailure(Status::unsupported, fmt::format("this build has no {} worker", cell["runner"]));
    }
    Command command = worker->second;
    if (link_seed != 0) command.words.front() = relinkers.at(worker->first).program(link_seed);
    started = start_worker(command, timeout);
  }
  if (crossed) return crossing(std::move(started), !outside, whole_passes);
  return started;
}

bool Builder::can_build(const Side& side) const {
  if (!side.path.empty() || !side.command.empty()) return true;
  return repository != nullptr && !side.commit.empty() && variants.contains(side.variant) &&
         repository->find_tree(side.dirty_tree.empty() ? side.commit : side.dirty_tree);
}

Runnable Builder::build(const Side& side, std::span<const Cell> cells) const {
  Runnable runnable = side.runner.empty() ? build_workers(*this, side) : build_outside(*this, side, cells);
  Build& build = runnable.build;
  build.commit = side.commit;
  build.dirty_tree = side.dirty_tree;
  build.variant = side.variant;
  build.id = hash_of(
      {build.commit, build.dirty_tree, build.variant, build.compiler, build.flags, build.binary_hash});
  return runnable;
}

}  // namespace inferlab::lab
