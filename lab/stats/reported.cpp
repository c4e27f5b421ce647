#include "lab/stats/reported.h"

#include <algorithm>
#include <cmath>

namespace inferlab::lab {
namespace {

constexpr double kProcessBias = 0.01;  // which repetitions within one process cannot show
// Nor can they show drift. On a shared machine, runs of one build with tight spreads lay up to 19% apart.
constexpr double kAssumedDrift = 0.03;
constexpr double kSpreadFreedom = 4;  // of a reported deviation: llama-bench repeats five times
constexpr double kMostFreedom = 30;

// The mean log time over a side's runs. Repetitions in a row meet the same noise, so their deviation is taken
// for that of the whole run: it does not shrink with their number.
Estimate side_estimate(std::span<const Arm* const> arms, double unseen) {
  std::vector<double> logs;
  double reported = 0;
  bool spreads = true;
  for (const Arm* arm : arms) {
    logs.push_back(std::log(arm->pass_seconds()));
    spreads &= arm->metrics.contains(kReportedSpread);
    if (spreads) reported += std::pow(arm->metrics.at(kReportedSpread), 2);
  }
  const Estimate runs = estimate(logs);
  const auto count = static_cast<double>(arms.size());
  const double variance = reported + count * unseen * unseen;
  const double freedom =
      std::min(kMostFreedom, count * kSpreadFreedom * std::pow(variance / std::max(reported, 1e-12), 2));
  return {runs.mean, std::max(runs.error, std::sqrt(variance) / count), spreads ? freedom : runs.freedom};
}

Estimate difference(std::span<const Arm* const> base, std::span<const Arm* const> head, double unseen) {
  const Estimate before = side_estimate(base, unseen);
  const Estimate after = side_estimate(head, unseen);
  const double error = std::hypot(before.error, after.error);
  if (before.freedom == 0 || after.freedom == 0) return {after.mean - before.mean, error, 0};
  // Welch and Satterthwaite's degrees of freedom.
  return {after.mean - before.mean, error,
          std::pow(error, 4) /
              (std::pow(before.error, 4) / before.freedom + std::pow(after.error, 4) / after.freedom)};
}

bool same_hardware(const Settings& base, const Settings& head) {
  return std::ranges::all_of(std::array{"cpu_info", "gpu_info"}, [&](const char* key) {
    return !base.contains(key) || !head.contains(key) || base.at(key) == head.at(key);
  });
}

}  // namespace

void judge_reported(std::span<const Arm* const> base, std::span<const Arm* const> head, const Rule& rule,
                    CellResult& result) {
  const Estimate close = difference(base, head, kProcessBias);
  result.estimate = {close.mean, close.error, 0};
  Verdict verdict = Verdict::inconclusive;
  if (!same_hardware(base.back()->settings, head.back()->settings)) {
    result.note = "measured on different hardware, so there is a ratio and no verdict";
  } else if (head.back()->metrics.contains(kReportedError)) {
    verdict = std::abs(close.mean) < cut(rule) ? Verdict::pass
              : close.mean > 0                 ? Verdict::regressed
                                               : Verdict::improved;
    result.note = "a measure of quality, taken as exact: both sides must have read the same text";
  } else if (close.freedom == 0) {
    result.note = "one figure with no spread gives a ratio and no verdict";
  } else {
    // Drift can pass for a change, and only by chance hide one.
    const bool unmoved = std::abs(close.mean) < cut(rule);
    result.estimate = unmoved ? close : difference(base, head, kAssumedDrift);
    verdict = look(*result.estimate, rule);
    result.note =
        unmoved ? "unpaired; judged by the spread that was reported"
                : "unpaired; judged by the spread that was reported, and an assumed drift of 3% between runs";
  }
  result.verdict = result.by_time = verdict;
}

}  // namespace inferlab::lab
