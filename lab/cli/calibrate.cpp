// lab calibrate: how often the gate is wrong on this host, and how long it takes. Nothing is stored.
#include "lab/cli/workspace.h"

namespace inferlab::lab {
namespace {

// One round of each cell. A plant is drawn from those that run, and whose floor would not excuse it.
std::map<Cell, double> least_slowdowns(Workspace& workspace, const Contender& build,
                                       std::span<const Cell> cells) {
  Bench bench = workspace.bench(Seconds::max());
  bench.keep = [](const Round& /*round*/) {};
  std::vector<Round> rounds;
  Scheduler(std::move(bench), rounds).measure(build, cells, 1);
  std::map<Cell, double> least;
  for (const Round& round : rounds) {
    const Arm& arm = round.arms.front();
    if (arm.status == Status::ok)
      least[arm.cell] = threshold_that_cuts_at(arm.workload.floor / arm.pass_seconds());
  }
  if (least.empty()) throw Error("nothing could be measured: {}", rounds.front().arms.front().message);
  return least;
}

}  // namespace

int calibrate_command(const Options& options) {
  Workspace workspace(options);
  if (workspace.format().calibration == nullptr) throw Error("use --format term, md or json here");
  std::vector<Series> all;
  for (const std::string& text : options.planted) {
    const double planted = text == "0" || text == "0%" ? 0 : parse_threshold(text);
    all.push_back({planted, planted > 0 ? planted : workspace.config().threshold});
  }
  const Side side = workspace.subject();
  const std::vector<Cell> cells = workspace.cells({&side});
  if (options.dry_run) {
    workspace.print_cells(cells);
    return 0;
  }
  workspace.prepare(cells);
  const Runnable& runnable = workspace.built(side, cells);
  for (const std::string& note : workspace.agree({&side})) workspace.say(note);
  const Contender build = workspace.enter(runnable);
  workspace.make_references(cells, {&build});
  const std::map<Cell, double> least = least_slowdowns(workspace, build, cells);

  for (Series& series : all) {
    std::vector<Cell> candidates;
    for (const auto& [cell, slowdown] : least) {
      if (series.planted == 0 || slowdown <= series.planted) candidates.push_back(cell);
    }
    if (candidates.empty()) throw Error("every cell has a floor above {:g}%", 100 * series.planted);
    // One cell that takes a tenth of the whole matrix's budget is beyond what this host can resolve.
    const bool whole_budget = series.planted == 0 || !options.budget.empty();
    for (size_t i = 1; i <= options.trials; ++i) {
      const Trial& trial = series.trials.emplace_back(
          run_trial(workspace.bench(workspace.config().budget / (whole_budget ? 1 : 10)), build, candidates,
                    workspace.question(workspace.host()), series.planted));
      workspace.say(fmt::format("{:g}% planted, trial {} of {}: {} in {:.1f} s", 100 * series.planted, i,
                                options.trials, name(trial.verdict), trial.time.count()));
    }
  }
  fmt::print(
      "{}", workspace.format().calibration({workspace.host(), side.label, least.size(), build.relinks, all}));
  return 0;
}

}  // namespace inferlab::lab
