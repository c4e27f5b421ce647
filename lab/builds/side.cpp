#include "lab/builds/side.h"

#include <algorithm>

#include "results-schema/error.h"
#include "runners/choices.h"
#include "runners/runner.h"

namespace inferlab::lab {
namespace {

constexpr size_t kShortHash = 7;
constexpr size_t kShortRun = 8;

Side source_side(const std::string& name, const Build& source) {
  const std::string hash = source.commit.substr(0, kShortHash);
  const std::string suffix = source.variant == "default" ? "" : "#" + source.variant;
  const bool dirty = !source.dirty_tree.empty();
  const std::string prefix =
      name.empty() || name == kWorktree || name.starts_with(hash) || hash.starts_with(name) ? "" : name + " ";
  return {.label = prefix + hash + suffix +
                   (dirty ? " with uncommitted changes " + source.dirty_tree.substr(0, kShortHash) : ""),
          .argument = !dirty         ? source.commit.substr(0, 12) + suffix
                      : name.empty() ? ""
                                     : name + suffix,
          .commit = source.commit,
          .dirty_tree = source.dirty_tree,
          .variant = source.variant,
          .path = {},
          .run = {}};
}

// Splits "master#clang". A branch may have a # of its own.
std::pair<std::string, std::string> split_variant(const SideResolver& resolver, const std::string& argument) {
  const size_t mark = argument.rfind('#');
  const bool whole = mark == std::string::npos || std::filesystem::exists(argument) ||
                     (resolver.repository != nullptr && resolver.repository->find_commit(argument));
  std::pair parts = whole ? std::pair(argument, resolver.variant)
                          : std::pair(argument.substr(0, mark), argument.substr(mark + 1));
  check_choice("variant", parts.second, resolver.variants);
  return parts;
}

const Repository& repository_for(const SideResolver& resolver, const std::string& argument) {
  if (resolver.repository == nullptr) {
    throw Error(
        "\"{}\" is not a file, a folder or a stored run, and there is no repository to look it up in: {}",
        argument, resolver.no_repository);
  }
  return *resolver.repository;
}

Side locate(const SideResolver& resolver, const std::string& argument) {
  const Repository* repository = resolver.repository;
  const auto [name, chosen_variant] = split_variant(resolver, argument);
  Build source;
  source.variant = chosen_variant;
  if (name == kWorktree) {
    source.commit = repository_for(resolver, name).commit("HEAD");
    if (const std::string tree = repository->snapshot(); tree != repository->find_tree(source.commit)) {
      source.dirty_tree = tree;
    }
    return source_side(name, source);
  }
  if (repository == nullptr || !repository->find_commit(name)) {
    Side other;
    other.label = other.argument = name;
    if (std::filesystem::exists(name)) {
      other.path = std::filesystem::absolute(name);
      return other;
    }
    const auto runs = resolver.store != nullptr && name.size() >= kShortRun
                          ? resolver.store->runs_starting_with(name)
                          : std::vector<std::string>{};
    if (runs.size() > 1) throw Error("{} stored runs start with {}; give more of the id", runs.size(), name);
    if (!runs.empty()) {
      other.run = runs.front();
      other.label = "run " + other.run.substr(0, kShortRun);
      return other;
    }
  }
  source.commit = repository_for(resolver, name).commit(name);
  return source_side(name, source);
}

// What is there decides, unless a runner was named and that is not plainly wrong.
std::string runner_at(const std::filesystem::path& path, const std::string& named) {
  if (!named.empty() && !find_runner(named).outside) return "";
  if (holds_own_workers(path) && (named.empty() || !find_runner(named).outside->recognises(path))) return "";
  const auto found = std::ranges::find_if(runners(), [&](const Runner& runner) {
    return named.empty() && runner.outside && !runner.takes_command_lines() &&
           runner.outside->recognises(path);
  });
  return found == runners().end() ? named : found->name;
}

}  // namespace

bool holds_own_workers(const std::filesystem::path& path) {
  const std::string name = path.filename();
  if (!std::filesystem::is_directory(path))
    return name == "lab" || name == "lab-engine" || name.starts_with("lab-worker-");
  return std::ranges::any_of(own_runners(), [&](const Runner& runner) {
    return std::filesystem::exists(path / runner.program()) ||
           std::filesystem::exists(path / "bin" / runner.program());
  });
}

Side side_of(const Build& build) {
  if (!build.commit.empty()) return source_side("", build);
  Side side;
  side.label = "build " + build.binary_hash.substr(0, kShortHash);
  return side;
}

Side SideResolver::side(const std::string& argument, bool is_head) const {
  const std::string& named = runners[is_head ? 1 : 0];
  Side side;
  if (!named.empty() && find_runner(named).takes_command_lines()) {
    if (argument.find_first_not_of(" \t\n") == std::string::npos) throw Error("a command line is empty");
    side.label = side.argument = side.command = argument;
  } else {
    side = locate(*this, argument);
  }
  side.runner = !side.path.empty()                             ? runner_at(side.path, named)
                : !named.empty() && find_runner(named).outside ? named
                                                               : "";
  return side;
}

std::pair<Side, Side> SideResolver::sides(const std::vector<std::string>& arguments) const {
  if (arguments.size() == 2) return {side(arguments[0], false), side(arguments[1])};
  if (!runners[1].empty() && find_runner(runners[1]).takes_command_lines())
    throw Error("give two command lines, each in quotes");
  const std::string& range = arguments.at(0);
  const size_t dots = range.find("..");
  const auto or_head = [](const std::string& name) { return name.empty() ? "HEAD" : name; };
  // Three dots ask git for the merge base too.
  const std::string head_name =
      dots == std::string::npos
          ? std::string(kWorktree)
          : or_head(range.substr(dots + (range.substr(dots).starts_with("...") ? 3 : 2)));
  const auto [base_name, base_variant] = split_variant(*this, or_head(range.substr(0, dots)));
  const Side target = side(or_head(range.substr(0, dots)), false);
  const Side head = side(head_name);
  if (target.commit.empty() || !target.dirty_tree.empty() || head.commit.empty()) {
    throw Error("\"{}\" is not a range of commits; give two arguments to compare anything else", range);
  }
  Build base;
  base.variant = base_variant;
  const std::string head_revision = split_variant(*this, head_name).first;
  base.commit = repository->merge_base(base_name, head_revision == kWorktree ? "HEAD" : head_revision);
  Side start = source_side(base.commit == target.commit ? base_name : "merge base with " + base_name, base);
  start.runner = target.runner;
  return {start, head};
}

}  // namespace inferlab::lab
