// What is gated beside typical time. For all of it, lower is better.
#pragma once

#include "lab/stats/rule.h"
#include "results-schema/records.h"

namespace inferlab::lab {

// Keys of Arm::metrics.
constexpr const char* kPeakMemory = "peak_memory";      // bytes
constexpr const char* kMemoryGrowth = "memory_growth";  // bytes per slice
constexpr const char* kAllocations = "allocations";     // per slice
constexpr const char* kUntimed = "untimed";           // seconds per slice that the worker's own clock missed
constexpr const char* kDivergence = "kl_divergence";  // of logits, from the scalar kernels'
constexpr const char* kDrift = "kl_drift";  // the same from the base's, where those cannot run the model
constexpr const char* kSquaredError = "squared_error";  // of a kernel's output, relative to the same

// 1 where the arms of a round did not fit in memory together.
constexpr const char* kAlone = "alone";

// And these, which are not gated, each followed by a name.
constexpr std::string_view kCounter = "counter.";  // events per slice
constexpr std::string_view kLimit = "limit.";      // the share that the cell reached

// Far beyond what int8 activations give.
constexpr double kHopelessDivergence = 0.3;

// A metric that got worse.
struct Excess {
  std::string name;
  std::string unit;
  double base;
  double head;
};

struct MetricsVerdict {
  std::vector<Excess> excesses;
  std::string suspect;  // a metric that looks worse, but needs more rounds
};

using PairedArms = std::span<const std::pair<const Arm*, const Arm*>>;

// Memory, allocations, time outside the timer, and stalls. Each has a floor, below which no change counts.
MetricsVerdict judge_metrics(PairedArms rounds, const Rule& rule, bool with_times);

// Says why if the head's output is too far from the reference: much further than the base's or, with no
// base, beyond any rounding. Up to `slack` more is let pass.
std::optional<std::string> wrong_output(const Metrics* base, const Metrics& head, double slack = 0);

bool is_checked(const Metrics& metrics);

}  // namespace inferlab::lab
