// From one host's stored rounds to verdicts. Pure functions.
#pragma once

#include <functional>

#include "lab/stats/metrics.h"
#include "results-schema/store.h"

namespace inferlab::lab {

// What one side did in one cell.
struct Measured {
  Workload workload;
  Settings settings;
  std::vector<Route> routes;  // medians over the profiles
  double seconds;             // per pass: the median over rounds
  double spread;              // the relative standard deviation between rounds
  size_t rounds;
  Metrics metrics = {};  // medians over the rounds that have them; means for phases, so that they add up
  size_t profiles = 0;

  [[nodiscard]] double value() const { return workload.value(seconds); }
  // The limit that it came nearest to, and its share of that.
  [[nodiscard]] std::optional<std::pair<std::string, double>> nearest_limit() const;
};

struct CellResult {
  Cell cell;
  std::optional<Verdict> verdict;  // unset when the cell ran and there is no baseline
  std::optional<Measured> base, head;
  std::optional<Estimate> estimate;
  Verdict by_time = Verdict::inconclusive;  // what the estimate alone says
  std::vector<Excess> excesses;
  std::string note;      // why there is no verdict on time, or what it rests on
  double threshold = 0;  // its own, raised to its floor
  bool paired = false;
  bool settled = false;  // more paired rounds would not change the verdict
  bool suspect = false;  // it looks worse, proved or not
  bool broken_on_both_sides = false;
};

struct Comparison {
  std::vector<CellResult> cells;
  // The mean over the cells that did not move by themselves, which catches a small loss everywhere.
  std::optional<Decision> pooled;

  [[nodiscard]] Verdict worst() const;  // at best `pass`
};

struct Question {
  using Selector = std::function<bool(const Round&, const Arm&)>;

  Selector base;  // empty when there is no baseline
  Selector head;
  double threshold = 0.05;
  size_t least_rounds = kFirstLook;
  std::function<std::optional<double>(const Cell&)> own_threshold;  // for cells that have one
  bool same_binary = false;                     // and the same libraries, so that one round is enough
  std::function<Repeats(const Cell&)> repeats;  // for unpaired cells
};

// Paired rounds decide a cell that has them. Others are judged against the host's spread from run to run.
Comparison judge(std::span<const Round> rounds, std::span<const Cell> cells, const Question& question);

// The cells in which either side took part, by id.
std::vector<Cell> cells_in(std::span<const Round> rounds, const Question& question);

}  // namespace inferlab::lab
