// lab run: measure one build, and judge it against a baseline.
#include <algorithm>

#include "lab/cli/baseline.h"
#include "lab/report/text.h"
#include "results-schema/error.h"

namespace inferlab::lab {
namespace {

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
  std::vector<Finding> findings = unused_isa_findings("the build", build.unused_isas);
  std::ranges::copy(scalar_route_findings(comparison.cells), std::back_inserter(findings));
  const std::vector<Suspicion> suspects = suspicions(comparison.cells, workspace.isas(), workspace.host());
  std::vector<Round> rounds;
  Scheduler scheduler(workspace.bench(budget), rounds);
  for (const Suspicion& suspect : suspects) {
    const Decision decision = scheduler.contrast(workspace.enter(build), suspect.faster, suspect.slower,
                                                 {workspace.config().threshold, suspects.size()});
    if (decision.verdict == Verdict::regressed) findings.push_back(suspect.finding(decision.estimate));
  }
  return findings;
}

class Measurer {
 public:
  explicit Measurer(const Options& options)
      : options_(&options),
        workspace_(options),
        side_(workspace_.subject()),
        cells_(workspace_.cells({&side_})),
        question_(workspace_.question(workspace_.host())) {
    if (!options.baseline.empty()) baseline_ = {workspace_.resolver().side(options.baseline, false), {}};
    if (baseline_ && baseline_->side.run.empty() && baseline_->side.runner != side_.runner)
      throw Error("to hold one engine against another, use lab compare");
    question_.head = [this](const Round& round, const Arm& arm) {
      return round.run == workspace_.run_id() && &arm == &round.arms.back();
    };
  }

  void run() {
    if (options_->dry_run) return workspace_.print_cells(cells_);
    workspace_.prepare(cells_);
    const std::vector<Contest> contests =
        options_->no_quality ? std::vector<Contest>{} : workspace_.contests(cells_);
    const Runnable& head = workspace_.built(side_, cells_);
    report_.notes = workspace_.agree({&side_});
    workspace_.check_requirements(head);
    load_baseline(head.build);

    const Contender contender = workspace_.enter(head);
    const Seconds budget = workspace_.config().budget;
    workspace_.make_references(cells_, {&contender});
    Scheduler(workspace_.bench(options_->budget.empty() ? Seconds::max() : budget), rounds_)
        .measure(contender, cells_, options_->rounds);
    if (baseline_ && workspace_.builder().can_build(baseline_->side)) confirm(*baseline_);
    Comparison comparison = judge(rounds_, cells_, question_);
    report_.findings = find_problems(workspace_, head, comparison, budget);
    workspace_.measure_quality(head, contests, report_.notes);
    workspace_.finish();
    print(head.build, std::move(comparison));
  }

 private:
  void load_baseline(const Build& head) {
    if (baseline_) {
      baseline_->build = workspace_.stored_build(workspace_.host(), baseline_->side);
      if (!baseline_->build && !workspace_.builder().can_build(baseline_->side)) {
        throw Error("{} has no results on this host", baseline_->side.label);
      }
    } else {
      baseline_ = default_baseline(workspace_, head, cells_);
      if (baseline_) baseline_->side.runner = side_.runner;
    }
    if (!baseline_) return;
    if (baseline_->build) base_builds_.insert(baseline_->build->id);
    rounds_ = workspace_.stored_rounds(workspace_.host(), base_builds_);
    report_.base = baseline_->side.label;
    question_.same_binary = baseline_->build && baseline_->build->binary_hash == head.binary_hash;
    question_.base = [this, only = baseline_->side.run](const Round& round, const Arm& arm) {
      return base_builds_.contains(arm.build) && !question_.head(round, arm) &&
             (only.empty() || round.run == only);
    };
  }

  void confirm(Baseline& baseline) {
    report_.again = workspace_.again(baseline.side, side_);
    const bool named = !options_->baseline.empty();
    const std::vector<Cell> open = to_confirm(judge(rounds_, cells_, question_), named);
    if (open.empty()) return;
    try {
      const Runnable& built = workspace_.built(baseline.side, cells_);
      report_.notes = workspace_.agree({&baseline.side, &side_});
      const Contender head = workspace_.enter(workspace_.built(side_));
      base_builds_.insert(baseline.build.emplace(built.build).id);
      const Contender base = workspace_.enter(built);
      workspace_.make_references(open, {&base, &head});
      workspace_.compare(base, head, open, cells_, question_, rounds_);
    } catch (const BuildFailure& failure) {
      if (named) throw;
      report_.notes.push_back(fmt::format("no paired rounds: {}", failure.what()));
    }
  }

  void print(const Build& head, Comparison comparison) {
    const Store* store = workspace_.store();
    report_.head = side_.label;
    report_.threshold = question_.threshold;
    report_.hosts.push_back(
        {workspace_.host(), store != nullptr ? store->run(workspace_.run_id()) : std::nullopt,
         baseline_ ? baseline_->build : std::nullopt, head, std::move(comparison),
         store != nullptr ? store->qualities(workspace_.run_id()) : std::vector<Quality>{}});
    find_drift(question_, report_);
    report_.notes.push_back(fmt::format("stored in {}{}", workspace_.store_path(),
                                        baseline_ ? "" : "; the next run will be judged against it"));
    workspace_.print(report_);
    const Comparison& judged = report_.hosts.front().comparison;
    workspace_.check_requirements(judged);
    if (std::ranges::none_of(judged.cells, [](const CellResult& r) { return r.head.has_value(); })) {
      throw Error("nothing could be measured");
    }
  }

  const Options* options_;
  Workspace workspace_;
  Side side_;
  std::vector<Cell> cells_;
  Question question_;
  std::optional<Baseline> baseline_;
  std::set<std::string> base_builds_;  // the stored one, and the same source built again
  std::vector<Round> rounds_;
  Report report_;
};

}  // namespace

int run_command(const Options& options) {
  Measurer(options).run();
  return 0;
}

}  // namespace inferlab::lab
