#include "lab/stats/metrics.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace inferlab::lab {
namespace {

constexpr double kMiB = 1 << 20;

struct Gated {
  const char* key;  // null: the total time, which unlike the medians includes stalls
  const char* name;
  const char* unit;
  double per_unit;
  double floor;
  double thresholds = 1;  // how many times the threshold a change must be
  bool is_time = false;
};

// In the order in which they are given as causes: the more particular first.
constexpr std::array kGated{
    Gated{kMemoryGrowth, "memory growth", "KiB per slice", 1024, 16 * 1024, 20},
    Gated{kUntimed, "time outside the timer", "ms per slice", 1e-3, 1e-3, 1, true},
    // Far noisier than the medians, whose verdict it would only repeat at their cut.
    Gated{nullptr, "time with stalls", "ms per slice", 1e-3, 0, 2, true},
    Gated{kPeakMemory, "peak memory", "MiB", kMiB, 16 * kMiB},
    Gated{kAllocations, "allocations", "per slice", 1, 8, 20},
};

struct Check {
  const char* key;
  const char* name;
  double floor;     // about what f16 rounding gives
  double hopeless;  // far beyond what int8 activations give
};

constexpr std::array kChecks{
    Check{kDivergence, "KL divergence from the scalar reference", 1e-6, kHopelessDivergence},
    Check{kDrift, "KL divergence from the base", 0.05, 0.05},
    Check{kSquaredError, "squared error from the scalar reference", 1e-6, 0.01}};
constexpr double kErrorGrowth = 3;  // another order of sums changes the error by far less

double mean_slice(const Arm& arm) {
  return std::accumulate(arm.slices.begin(), arm.slices.end(), 0.0) / static_cast<double>(arm.slices.size());
}

std::optional<double> read(const Gated& metric, const Arm& arm) {
  if (metric.key == nullptr) return mean_slice(arm);
  return arm.metrics.contains(metric.key) ? std::optional(arm.metrics.at(metric.key)) : std::nullopt;
}

// What the head loses at the same positions of the pass in every round. Noise hardly ever does that, so a few
// rounds show a stall that the total time would need many for.
std::optional<Excess> fixed_stall(PairedArms rounds, const Rule& rule) {
  if (rounds.size() < kFirstLook) return std::nullopt;
  const Workload& workload = rounds.front().first->workload;
  const size_t positions = workload.kinds.size();
  std::vector<double> least_loss(positions, HUGE_VAL);
  std::vector<double> passes;
  for (const auto& [base, head] : rounds) {
    passes.push_back(base->pass_seconds());
    for (size_t i = 0; i < std::min(base->slices.size(), head->slices.size()); ++i) {
      // Only what goes beyond a slice twice as long: lesser changes are for the medians.
      least_loss[i % positions] =
          std::min<double>(least_loss[i % positions], head->slices[i] - 2 * base->slices[i]);
    }
  }
  const double pass = median(passes);
  double lost = 0;
  for (const double loss : least_loss) lost += std::max(loss, 0.0);
  if (lost < std::max(rule.threshold * pass, workload.floor)) return std::nullopt;
  return Excess{"time with a stall at a fixed position", "ms per pass", 1e3 * pass, 1e3 * (pass + lost)};
}

}  // namespace

MetricsVerdict judge_metrics(PairedArms rounds, const Rule& rule, bool with_times) {
  MetricsVerdict verdict;
  for (const Gated& metric : kGated) {
    if (metric.is_time && !with_times) continue;
    std::vector<double> base;
    std::vector<double> head;
    std::vector<double> sizes;
    for (const auto& [before, after] : rounds) {
      if (!read(metric, *before) || !read(metric, *after)) continue;
      base.push_back(*read(metric, *before));
      head.push_back(*read(metric, *after));
      sizes.push_back(std::abs(base.back()) +
                      (metric.is_time && metric.key != nullptr ? mean_slice(*before) : 0));
    }
    if (base.empty()) continue;
    // Differences are scaled so that the least one that counts lands on the rule's cut.
    const Workload& workload = rounds.front().first->workload;
    const double floor =
        metric.key != nullptr ? metric.floor : workload.floor / static_cast<double>(workload.kinds.size());
    const double least = std::max(floor, metric.thresholds * rule.threshold * median(sizes));
    const Rule shared{rule.threshold, rule.cells * kGated.size()};
    std::vector<double> scaled(base.size());
    for (size_t i = 0; i < base.size(); ++i) scaled[i] = cut(shared) * (head[i] - base[i]) / least;
    const Decision decision = decide(scaled, shared);
    if (decision.verdict == Verdict::regressed) {
      verdict.excesses.push_back(
          {metric.name, metric.unit, median(base) / metric.per_unit, median(head) / metric.per_unit});
    } else if (decision.verdict == Verdict::inconclusive && median(scaled) >= cut(shared)) {
      verdict.suspect = metric.name;
    }
  }
  if (const auto stall = with_times && verdict.excesses.empty() ? fixed_stall(rounds, rule) : std::nullopt) {
    verdict.excesses.push_back(*stall);
  }
  return verdict;
}

std::optional<std::string> wrong_output(const Metrics* base, const Metrics& head, double slack) {
  for (const Check& check : kChecks) {
    if (!head.contains(check.key)) continue;
    const double error = head.at(check.key);
    const bool relative =
        base != nullptr && base->contains(check.key) && base->at(check.key) <= check.hopeless;
    if (error <=
        (relative ? kErrorGrowth * base->at(check.key) + std::max(check.floor, slack) : check.hopeless))
      continue;
    return fmt::format("wrong output: its {} is {}{}", check.name,
                       error < 1e20 ? fmt::format("{:.2g}", error) : "not finite",
                       relative ? fmt::format(", and the base's is {:.2g}", base->at(check.key)) : "");
  }
  return std::nullopt;
}

bool is_checked(const Metrics& metrics) {
  return std::ranges::any_of(kChecks, [&](const Check& check) { return metrics.contains(check.key); });
}

}  // namespace inferlab::lab
