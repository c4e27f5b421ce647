#include "lab/builds/side.h"

#include "results-schema/error.h"
#include "runners/choices.h"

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

}  // namespace

Side side_of(const Build& build) {
  if (!build.commit.empty()) return source_side("", build);
  Side side;
  side.label = "build " + build.binary_hash.substr(0, kShortHash);
  return side;
}

Side SideResolver::side(const std::string& argument) const {
  const auto [name, chosen_variant] = split_variant(*this, argument);
  Build source;
  source.variant = chosen_variant;
  if (name == kWorktree) {
    source.commit = repository_for(*this, name).commit("HEAD");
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
    const auto runs = store != nullptr && name.size() >= kShortRun ? store->runs_starting_with(name)
                                                                   : std::vector<std::string>{};
    if (runs.size() > 1) throw Error("{} stored runs start with {}; give more of the id", runs.size(), name);
    if (!runs.empty()) {
      other.run = runs.front();
      other.label = "run " + other.run.substr(0, kShortRun);
      return other;
    }
  }
  source.commit = repository_for(*this, name).commit(name);
  return source_side(name, source);
}

std::pair<Side, Side> SideResolver::sides(const std::vector<std::string>& arguments) const {
  if (arguments.size() == 2) return {side(arguments[0]), side(arguments[1])};
  const std::string& range = arguments.at(0);
  const size_t dots = range.find("..");
  const auto or_head = [](const std::string& name) { return name.empty() ? "HEAD" : name; };
  // Three dots ask git for the merge base too.
  const std::string head_name =
      dots == std::string::npos
          ? std::string(kWorktree)
          : or_head(range.substr(dots + (range.substr(dots).starts_with("...") ? 3 : 2)));
  const auto [base_name, base_variant] = split_variant(*this, or_head(range.substr(0, dots)));
  const Side target = side(or_head(range.substr(0, dots)));
  const Side head = side(head_name);
  if (target.commit.empty() || !target.dirty_tree.empty() || head.commit.empty()) {
    throw Error("\"{}\" is not a range of commits; give two arguments to compare anything else", range);
  }
  Build base;
  base.variant = base_variant;
  const std::string head_revision = split_variant(*this, head_name).first;
  base.commit = repository->merge_base(base_name, head_revision == kWorktree ? "HEAD" : head_revision);
  return {source_side(base.commit == target.commit ? base_name : "merge base with " + base_name, base), head};
}

}  // namespace inferlab::lab
