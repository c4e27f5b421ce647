#include "lab/cli/baseline.h"

#include <algorithm>

namespace inferlab::lab {
namespace {

constexpr size_t kHistoryDepth = 10'000;  // commits of the main branch that are searched for results
constexpr size_t kMostCandidates = 50;

std::vector<std::string> main_history(const Workspace& workspace) {
  const Repository* repository = workspace.repository();
  if (repository == nullptr) return {};
  if (!workspace.config().main_branch.empty()) {
    return repository->first_parents(repository->commit(workspace.config().main_branch), kHistoryDepth);
  }
  for (const char* branch : {"main", "master", "origin/HEAD", "origin/main", "origin/master"}) {
    if (const auto tip = repository->find_commit(branch)) {
      return repository->first_parents(*tip, kHistoryDepth);
    }
  }
  return {};
}

}  // namespace

std::optional<Baseline> default_baseline(const Workspace& workspace, const Build& head,
                                         std::span<const Cell> cells) {
  const Store* store = workspace.store();
  if (store == nullptr) return std::nullopt;
  std::map<std::string, size_t> age;
  for (const std::string& commit : main_history(workspace)) age.emplace(commit, age.size());
  const auto rank = [&](const Build& b) {
    return b.dirty_tree.empty() && age.contains(b.commit) ? age.at(b.commit) : kHistoryDepth;
  };
  std::vector<Build> builds = store->builds(workspace.host().id);
  std::erase_if(builds, [&](const Build& b) { return b.variant != head.variant; });
  std::ranges::stable_sort(builds, {}, rank);
  builds.resize(std::min(builds.size(), kMostCandidates));

  std::optional<Baseline> best;
  ptrdiff_t most = 0;
  for (const Build& build : builds) {
    if (most == std::ssize(cells) ||
        (best && rank(build) == kHistoryDepth && rank(*best->build) < kHistoryDepth)) {
      break;
    }
    const std::set<Cell> measured = store->measured_cells(workspace.host().id, build.id);
    const ptrdiff_t covered =
        std::ranges::count_if(cells, [&](const Cell& cell) { return measured.contains(cell); });
    if (covered > most) best = {side_of(build), build};
    most = std::max(most, covered);
  }
  return best;
}

}  // namespace inferlab::lab
