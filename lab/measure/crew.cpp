#include "lab/measure/crew.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lab/measure/check.h"
#include "lab/stats/metrics.h"

namespace inferlab::lab {
namespace {

// A round is whole passes: enough slices and time for a steady median, unless the slices are very slow.
// More would be wasted, since each process has a bias of its own that only more rounds remove.
constexpr size_t kLeastSlices = 12;
constexpr size_t kMidway = kLeastSlices / 2;
constexpr size_t kMostSlices = 1024;
constexpr double kLeastSeconds = 0.04;
constexpr double kAmpleSeconds = 1;
constexpr size_t kProfiledSlices = 8;

bool has_enough(const Arm& arm) {
  const double seconds = std::accumulate(arm.slices.begin(), arm.slices.end(), 0.0);
  return (arm.slices.size() >= kLeastSlices && seconds >= kLeastSeconds) || seconds >= kAmpleSeconds ||
         arm.slices.size() >= kMostSlices;
}

// How many slices from the start of a pass include every kind.
size_t slices_to_profile(const std::vector<int>& kinds) {
  std::map<int, size_t> first;
  size_t count = kProfiledSlices;
  for (size_t i = 0; i < kinds.size(); ++i) {
    if (first.emplace(kinds[i], i).second) count = std::max(count, i + 1);
  }
  return count;
}

// Per pass: each kind's mean slice, times the number of such slices.
std::vector<Route> per_pass(const std::vector<std::vector<Route>>& slices, const std::vector<int>& kinds) {
  std::map<int, double> in_pass;
  std::map<int, double> profiled;
  for (const int kind : kinds) ++in_pass[kind];
  for (size_t i = 0; i < slices.size(); ++i) ++profiled[kinds[i % kinds.size()]];
  struct Sum {
    Route route;
    double calls = 0, seconds = 0;
  };
  std::map<std::tuple<std::string, std::string, std::string, int64_t, int64_t, int64_t>, Sum> sums;
  for (size_t i = 0; i < slices.size(); ++i) {
    const int kind = kinds[i % kinds.size()];
    for (const Route& r : slices[i]) {
      Sum& sum = sums.try_emplace({r.op, r.type, r.kernel, r.rows, r.cols, r.batch}, Sum{r}).first->second;
      sum.calls += static_cast<double>(r.calls) * in_pass[kind] / profiled[kind];
      sum.seconds += r.seconds * in_pass[kind] / profiled[kind];
    }
  }
  std::vector<Route> routes;
  for (auto& [key, sum] : sums) {
    sum.route.calls = std::llround(sum.calls);
    sum.route.seconds = sum.seconds;
    routes.push_back(std::move(sum.route));
  }
  return routes;
}

}  // namespace

Crew::Crew(std::span<const Contender> contenders, bool together, std::mt19937_64& random)
    : contenders_(contenders), together_(together), random_(&random), workers_(contenders.size()) {}

std::vector<Arm> Crew::measure(std::span<const Assignment> assignments, bool examine) {
  arms_.assign(contenders_.size(), {});
  std::vector<size_t> members;
  for (size_t i = 0; i < arms_.size(); ++i) {
    arms_[i].build = contenders_[i].build;
    arms_[i].cell = assignments[i].cell;
    members.push_back(i);
  }
  std::ranges::shuffle(members, *random_);
  if (together_) measure(members, assignments, examine);
  for (const size_t member : together_ ? std::vector<size_t>{} : members) {
    measure({member}, assignments, examine);
    workers_[member].reset();
  }
  return std::move(arms_);
}

// Even turns go in a random order and odd turns in its reverse (ABBA), so that drift cancels.
// A member whose request fails is left out from then on.
void Crew::take_turn(std::vector<size_t>& members, size_t turn,
                     const std::function<void(Worker&, Arm&)>& request) {
  if (turn % 2 == 0) std::ranges::shuffle(members, *random_);
  if (turn % 2 == 1) std::ranges::reverse(members);
  for (const size_t member : members) {
    Arm& arm = arms_[member];
    try {
      if (!workers_[member]) workers_[member] = contenders_[member].start(arm.cell);
      request(*workers_[member], arm);
    } catch (const WorkerFailure& failure) {
      arm.status = failure.status;
      arm.message = failure.what();
      workers_[member].reset();
    }
  }
  std::erase_if(members, [&](size_t member) { return arms_[member].status > Status::discarded; });
}

void Crew::measure(std::vector<size_t> members, std::span<const Assignment> assignments, bool examine) {
  const auto input = [&](const Arm& arm) { return assignments[&arm - arms_.data()].input; };
  std::map<const Arm*, Worker::Usage> before;
  take_turn(members, 0, [&](Worker& worker, Arm& arm) {
    Worker::Prepared prepared = worker.prepare(arm.cell, input(arm));
    arm.workload = std::move(prepared.workload);
    arm.settings = std::move(prepared.settings);
    before[&arm] = worker.usage();
  });
  std::map<const Arm*, double> midway = time_slices(members);
  take_turn(members, 0, [&](Worker& worker, Arm& arm) {
    const Worker::Usage after = worker.usage();
    if (after.major_faults > before[&arm].major_faults) arm.status = Status::discarded;
    arm.metrics[kPeakMemory] = after.peak_memory;
    // A leak grows in both parts of the round. A page that is touched for the first time falls in one.
    if (arm.slices.size() < kLeastSlices) return;
    const double early = (midway[&arm] - before[&arm].memory) / kMidway;
    arm.metrics[kMemoryGrowth] =
        std::min(early, (after.memory - midway[&arm]) / static_cast<double>(arm.slices.size() - kMidway));
  });
  if (!examine) return;
  profile_slices(members);
  take_turn(members, 0, [&](Worker& worker, Arm& arm) { check_output(worker, input(arm), arm); });
}

std::map<const Arm*, double> Crew::time_slices(std::vector<size_t>& members) {
  std::map<const Arm*, double> midway;
  const auto mid_pass = [](const Arm& arm) { return arm.slices.size() % arm.workload.kinds.size() != 0; };
  const auto any = [&](const auto& test) {
    return std::ranges::any_of(members, [&](size_t member) { return test(arms_[member]); });
  };

  bool enough = false;
  for (size_t turn = 0; !members.empty() && (!enough || any(mid_pass)); ++turn) {
    take_turn(members, turn, [&](Worker& worker, Arm& arm) {
      if (enough && !mid_pass(arm)) return;  // its passes are shorter than another arm's
      const Worker::Slice slice = worker.slice(turn % arm.workload.kinds.size());
      arm.slices.push_back(static_cast<float>(slice.seconds));
      arm.metrics[kUntimed] += slice.untimed;
      if (slice.allocations) arm.metrics[kAllocations] += *slice.allocations;
    });
    enough = enough || any(has_enough);
    if (turn + 1 == kMidway) {
      take_turn(members, 0, [&](Worker& worker, Arm& arm) { midway[&arm] = worker.usage().memory; });
    }
  }
  for (const size_t member : members) {
    for (auto& [key, total] : arms_[member].metrics) {
      total /= static_cast<double>(arms_[member].slices.size());
    }
  }
  return midway;
}

void Crew::profile_slices(std::vector<size_t>& members) {
  std::map<const Arm*, std::vector<std::vector<Route>>> profiles;
  size_t turns = 0;
  for (const size_t member : members) {
    const Arm& arm = arms_[member];
    turns = std::max(turns, std::min(slices_to_profile(arm.workload.kinds), arm.slices.size()));
  }
  for (size_t turn = 0; turn < turns; ++turn) {
    take_turn(members, turn, [&](Worker& worker, Arm& arm) {
      profiles[&arm].push_back(worker.profile(turn % arm.workload.kinds.size()));
    });
  }
  for (const size_t member : members) {
    arms_[member].routes = per_pass(profiles[&arms_[member]], arms_[member].workload.kinds);
  }
}

}  // namespace inferlab::lab
