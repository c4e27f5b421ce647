#include "lab/measure/calibration.h"

#include <algorithm>

namespace inferlab::lab {

size_t Series::blocked() const { return std::ranges::count_if(trials, blocks, &Trial::verdict); }
size_t Series::inconclusive() const {
  return std::ranges::count(trials, Verdict::inconclusive, &Trial::verdict);
}

double Series::median_seconds() const {
  std::vector<double> seconds(trials.size());
  std::ranges::transform(trials, seconds.begin(), [](const Trial& trial) { return trial.time.count(); });
  return median(seconds);
}

double Series::longest_seconds() const { return std::ranges::max(trials, {}, &Trial::time).time.count(); }

Trial run_trial(Bench bench, const Contender& build, std::span<const Cell> cells, Question question,
                double planted) {
  Contender base = build;
  Contender head = build;
  base.build = "base";
  head.build = "head";
  head.handicap = 1 + planted;
  question.base = [](const Round& /*round*/, const Arm& arm) { return arm.build == "base"; };
  question.head = [](const Round& /*round*/, const Arm& arm) { return arm.build == "head"; };
  std::span<const Cell> chosen = cells;
  if (planted > 0) {
    chosen = cells.subspan(bench.seed % cells.size(), 1);
    question.threshold = planted;
    question.own_threshold = nullptr;
  }
  bench.keep = [](const Round& /*round*/) {};
  const std::function<Seconds()> clock = bench.clock;
  const Seconds start = clock();
  std::vector<Round> rounds;
  Scheduler(std::move(bench), rounds).compare(base, head, chosen, cells, question);

  Comparison comparison = judge(rounds, cells, question);
  std::erase_if(comparison.cells,
                [&](const CellResult& r) { return planted > 0 && r.cell != chosen.front(); });
  Trial trial{comparison.worst(), clock() - start, {}};
  for (const CellResult& r : comparison.cells) {
    if (planted > 0 || (r.verdict == trial.verdict && r.verdict != Verdict::pass))
      trial.cells.push_back(r.cell.id());
  }
  return trial;
}

}  // namespace inferlab::lab
