// lab run: measure one build, and judge it against a baseline.
#include <algorithm>

#include "lab/cli/workspace.h"
#include "lab/report/text.h"
#include "results-schema/error.h"

namespace inferlab::lab {
namespace {

constexpr size_t kHistoryDepth = 10'000;  // commits of the main branch that are searched for results
constexpr size_t kMostCandidates = 50;

struct Baseline {
  Side side;
  std::optional<Build> build;  // unset if it has no results on this host
};

std::vector<std::string> main_history(const Workspace& workspace) {
  const Repository* repository = workspace.repository();
  if (repository == nullptr) return {};
  if (!workspace.config().main_branch.empty())
    return repository->first_parents(repository->commit(workspace.config().main_branch), kHistoryDepth);
  for (const char* branch : {"main", "master", "origin/HEAD", "origin/main", "origin/master"}) {
    if (const auto tip = repository->find_commit(branch))
      return repository->first_parents(*tip, kHistoryDepth);
  }
  return {};
}

// The newest commit of the main branch with results on this host, else whatever was measured here last.
// Among the candidates, one that covers more of the cells comes first.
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
        (best && rank(build) == kHistoryDepth && rank(*best->build) < kHistoryDepth))
      break;
    const std::set<Cell> measured = store->measured_cells(workspace.host().id, build.id);
    const ptrdiff_t covered =
        std::ranges::count_if(cells, [&](const Cell& cell) { return measured.contains(cell); });
    if (covered > most) best = {side_of(build), build};
    most = std::max(most, covered);
  }
  return best;
}

Baseline named_baseline(Workspace& workspace, const Side& side) {
  Baseline baseline{side, {}};
  const Store* store = workspace.store();
  if (store == nullptr) return baseline;
  const std::optional<std::string> id = !side.run.empty() ? store->head_of(side.run) : std::nullopt;
  for (const Build& build : store->builds(workspace.host().id)) {
    if (!baseline.build && (side.is_source_of(build) || build.id == id)) baseline.build = build;
  }
  return baseline;
}

// Unpaired results rarely prove anything on a shared machine. Paired rounds decide what they leave open.
std::vector<Cell> to_confirm(const Comparison& comparison, bool baseline_named) {
  std::vector<Cell> cells;
  for (const CellResult& r : comparison.cells) {
    const bool open = r.verdict == Verdict::regressed || r.verdict == Verdict::inconclusive ||
                      (baseline_named && r.verdict == Verdict::added);
    if (open && r.head) cells.push_back(r.cell);
  }
  return cells;
}

// With the same binary on both sides, a difference beyond the host's spread is news about the host.
void find_drift(const Question& question, Report& report) {
  const std::vector<CellResult>& cells = report.hosts.front().comparison.cells;
  const auto slower = std::ranges::count_if(cells, [&](const CellResult& r) {
    return !r.paired && r.estimate &&
           look(*r.estimate, {question.threshold, cells.size()}) == Verdict::regressed;
  });
  if (!question.same_binary || slower == 0) return;
  report.findings.push_back(
      {"host-drift",
       fmt::format("{} ran slower than before with the same binary; the host is busier or has changed",
                   plural(slower, "cell"))});
}

std::vector<Finding> find_problems(Workspace& workspace, const Runnable& build, const Comparison& comparison,
                                   Seconds budget) {
  std::vector<Finding> findings;
  for (const std::string& isa : build.unused_isas) {
    findings.push_back(
        {"unused-isa", fmt::format("this host has {}, and the build has no kernels for it", isa)});
  }
  const std::vector<Suspicion> suspects = suspicions(comparison.cells, workspace.isas(), workspace.host());
  std::vector<Round> rounds;
  Scheduler scheduler = workspace.scheduler(rounds, budget);
  for (const Suspicion& suspect : suspects) {
    const Decision decision = scheduler.contrast(workspace.enter(build), suspect.faster, suspect.slower,
                                                 {workspace.config().threshold, suspects.size()});
    if (decision.verdict == Verdict::regressed) findings.push_back(suspect.finding(decision.estimate));
  }
  return findings;
}

Side head_side(const Workspace& workspace, const Options& options) {
  if (!options.build.empty()) return workspace.resolver().side(options.build);
  const Repository* repository = workspace.repository();
  if (repository != nullptr && workspace.has_own_config() && repository->find_commit("HEAD"))
    return workspace.resolver().side(std::string(kWorktree));
  if (options.variant != "default") throw Error("--variant needs a repository with a lab.toml, or --build");
  Side installed = workspace.resolver().side(program_folder());
  installed.label = "the installed engine";
  return installed;
}

}  // namespace

int run_command(const Options& options) {
  Workspace workspace(options);
  const std::vector<Cell> cells = workspace.cells();
  const Side side = head_side(workspace, options);
  if (!side.run.empty()) throw Error("--build needs something to run, not a stored run");
  const std::optional<Side> named =
      options.baseline.empty() ? std::nullopt : std::optional(workspace.resolver().side(options.baseline));
  if (options.dry_run) {
    workspace.print_cells(cells);
    return 0;
  }
  workspace.prepare(cells);
  const Builder builder = workspace.builder();
  const Runnable head = builder.build(side);
  workspace.check_requirements(head);
  std::optional<Baseline> baseline =
      named ? named_baseline(workspace, *named) : default_baseline(workspace, head.build, cells);
  if (named && !baseline->build && !builder.can_build(*named))
    throw Error("{} has no results on this host", named->label);

  std::set<std::string> base_builds;
  if (baseline && baseline->build) base_builds.insert(baseline->build->id);
  std::vector<Round> rounds = workspace.stored_rounds(workspace.host(), base_builds);
  const Seconds budget = options.budget.empty() ? Seconds::max() : workspace.config().budget;
  const Contender measured = workspace.enter(head);
  workspace.make_references(cells, {&measured});
  workspace.scheduler(rounds, budget).measure(measured, cells, options.rounds);

  Report report;
  Question question = workspace.question(workspace.host());
  question.head = [&](const Round& round, const Arm& arm) {
    return round.run == workspace.run_id() && &arm == &round.arms.back();
  };
  if (baseline) {
    question.same_binary = baseline->build && baseline->build->binary_hash == head.build.binary_hash;
    question.base = [&](const Round& round, const Arm& arm) {
      const bool chosen_run = baseline->side.run.empty() || round.run == baseline->side.run;
      return base_builds.contains(arm.build) && !question.head(round, arm) && chosen_run;
    };
    const std::vector<Cell> open = to_confirm(judge(rounds, cells, question), named.has_value());
    if (!open.empty() && builder.can_build(baseline->side)) {
      try {
        const Runnable base = builder.build(baseline->side);
        base_builds.insert(baseline->build.emplace(base.build).id);
        const Contender trusted = workspace.enter(base);
        workspace.make_references(open, {&trusted, &measured});
        workspace.scheduler(rounds, workspace.config().budget)
            .compare(trusted, measured, open, cells, question);
      } catch (const BuildFailure& failure) {
        if (named) throw;
        report.notes.push_back(fmt::format("no paired rounds: {}", failure.what()));
      }
    }
    report.base = baseline->side.label;
    report.again = builder.can_build(baseline->side) ? workspace.again(baseline->side, side) : "";
  }
  Comparison comparison = judge(rounds, cells, question);
  report.findings = find_problems(workspace, head, comparison, workspace.config().budget);
  workspace.finish();

  report.head = side.label;
  report.threshold = question.threshold;
  const Store* store = workspace.store();
  report.hosts.push_back({workspace.host(), store != nullptr ? store->run(workspace.run_id()) : std::nullopt,
                          baseline ? baseline->build : std::nullopt, head.build, std::move(comparison)});
  find_drift(question, report);
  report.notes.push_back(fmt::format("stored in {}{}", workspace.store_path(),
                                     baseline ? "" : "; the next run will be judged against it"));
  workspace.print(report);
  workspace.check_requirements(report.hosts.front().comparison);
  if (std::ranges::none_of(report.hosts.front().comparison.cells,
                           [](const CellResult& r) { return r.head.has_value(); })) {
    throw Error("nothing could be measured");
  }
  return 0;
}

}  // namespace inferlab::lab
