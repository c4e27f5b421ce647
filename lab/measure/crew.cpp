#include "lab/measure/crew.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "lab/measure/check.h"
#include "lab/stats/metrics.h"
#include "lab/stats/phases.h"

namespace inferlab::lab {
namespace {

// A round is whole passes: enough slices and time for a steady median, unless the slices are very slow.
// More would be wasted, since each process has a bias of its own that only more rounds remove.
constexpr size_t kLeastSlices = 12;
constexpr size_t kMidway = kLeastSlices / 2;
constexpr size_t kMostSlices = 256;
constexpr double kLeastSeconds = 0.02;
constexpr double kAmpleSeconds = 0.5;
constexpr size_t kDiagnosedSlices = 8;
// A round of whole invocations has nothing to load, and eight rough ones decide sooner than four fine ones.
constexpr double kInvokedSlack = 2.5;

// A slice that is still running after the first of these goes on in short turns with the other arms' slices.
// Whole, they would lie too far apart to meet the same noise.
constexpr Seconds kFirstTurn{0.02};
constexpr Seconds kLaterTurn{0.005};

double total(const std::vector<float>& slices) { return std::accumulate(slices.begin(), slices.end(), 0.0); }

// How many slices from the start of a pass include every kind.
size_t slices_of_every_kind(const std::vector<int>& kinds) {
  std::set<int> seen;
  size_t count = 0;
  for (size_t i = 0; i < kinds.size(); ++i) {
    if (seen.insert(kinds[i]).second) count = i + 1;
  }
  return count;
}

void add_metrics(std::string_view prefix, const Metrics& values, double divisor, Arm& arm) {
  for (const auto& [name, value] : values) arm.metrics[std::string(prefix) + name] = value / divisor;
}

// Per pass: each kind's mean slice, times the number of such slices.
std::vector<Route> per_pass(const std::vector<std::vector<Route>>& slices, const std::vector<int>& kinds) {
  std::map<int, double> in_pass;
  std::map<int, double> profiled;
  for (const int kind : kinds) ++in_pass[kind];
  for (size_t i = 0; i < slices.size(); ++i) ++profiled[kinds[i % kinds.size()]];
  struct Sum {
    Route route;
    double calls = 0;
  };
  std::map<decltype(Route().key()), Sum> sums;
  for (size_t i = 0; i < slices.size(); ++i) {
    const int kind = kinds[i % kinds.size()];
    const double weight = in_pass[kind] / profiled[kind];
    for (const Route& r : slices[i]) {
      const auto [entry, added] = sums.try_emplace(r.key(), Sum{r});
      Sum& sum = entry->second;
      sum.calls += weight * static_cast<double>(r.calls);
      for (const auto amount : Route::kAmounts)
        sum.route.*amount = (added ? 0 : sum.route.*amount) + weight * r.*amount;
    }
  }
  std::vector<Route> routes;
  for (auto& [key, sum] : sums) {
    sum.route.calls = std::llround(sum.calls);
    routes.push_back(std::move(sum.route));
  }
  return routes;
}

}  // namespace

Crew::Crew(std::span<const Contender> contenders, std::span<const uint32_t> link_seeds, bool together,
           std::mt19937_64& random)
    : contenders_(contenders),
      link_seeds_(link_seeds),
      together_(together),
      random_(&random),
      workers_(contenders.size()) {}

std::vector<Arm> Crew::measure(std::span<const Assignment> assignments, const Plan& plan) {
  arms_.assign(contenders_.size(), {});
  spent_.assign(contenders_.size(), 0);
  std::vector<size_t> members;
  for (size_t i = 0; i < arms_.size(); ++i) {
    arms_[i].build = contenders_[i].build;
    arms_[i].link_seed = link_seeds_[i];
    arms_[i].cell = assignments[i].cell;
    members.push_back(i);
  }
  std::ranges::shuffle(members, *random_);
  if (together_) {
    measure(members, assignments, plan);
    if (!std::exchange(crowded_, false) || members.size() == 1) return std::move(arms_);
    together_ = false;
    for (std::unique_ptr<Worker>& worker : workers_) worker.reset();
    return measure(assignments, plan);
  }
  for (const size_t member : members) {
    measure({member}, assignments, plan);
    workers_[member].reset();
    if (members.size() > 1) arms_[member].metrics[kAlone] = 1;
  }
  return std::move(arms_);
}

// Even turns go in a random order and odd turns in its reverse (ABBA), so that drift cancels.
void Crew::reorder(std::vector<size_t>& members, size_t turn) {
  if (turn % 2 == 0) std::ranges::shuffle(members, *random_);
  if (turn % 2 == 1) std::ranges::reverse(members);
}

// A member whose request fails is left out from then on.
void Crew::ask_each(std::vector<size_t>& members, const std::function<void(Worker&, Arm&)>& request) {
  for (const size_t member : members) {
    Arm& arm = arms_[member];
    try {
      if (!workers_[member]) workers_[member] = contenders_[member].start(arm.cell, arm.link_seed);
      request(*workers_[member], arm);
    } catch (const WorkerFailure& failure) {
      arm.status = failure.status;
      arm.message = failure.what();
      crowded_ |= failure.out_of_memory;
      workers_[member].reset();
    }
  }
  std::erase_if(members, [&](size_t member) { return arms_[member].status > Status::discarded; });
}

void Crew::measure(std::vector<size_t> members, std::span<const Assignment> assignments, const Plan& plan) {
  const auto input = [&](const Arm& arm) { return assignments[&arm - arms_.data()].input; };
  std::map<const Arm*, Worker::Usage> before;
  ask_each(members, [&](Worker& worker, Arm& arm) {
    Worker::Prepared prepared = worker.prepare(arm.cell, input(arm));
    arm.workload = std::move(prepared.workload);
    arm.settings = std::move(prepared.settings);
    arm.metrics[kWall] = prepared.seconds;
    add_metrics(kPhase, prepared.phases, 1, arm);
    before[&arm] = worker.usage();
  });
  std::map<const Arm*, double> midway = time_slices(members, plan.precision);
  ask_each(members, [&](Worker& worker, Arm& arm) {
    const Worker::Usage after = worker.usage();
    if (after.major_faults > before[&arm].major_faults) arm.status = Status::discarded;
    if (after.peak_memory > 0) arm.metrics[kPeakMemory] = after.peak_memory;
    if (plan.limits) add_metrics(kLimit, worker.limits(), arm.pass_seconds(), arm);
    // A leak grows in both parts of the round. A page that is touched for the first time falls in one.
    if (arm.slices.size() < kLeastSlices || after.memory == 0) return;
    const double early = (midway[&arm] - before[&arm].memory) / kMidway;
    arm.metrics[kMemoryGrowth] =
        std::min(early, (after.memory - midway[&arm]) / static_cast<double>(arm.slices.size() - kMidway));
  });
  std::map<const Arm*, std::vector<FunctionShare>> functions;
  ask_each(members, [&](Worker& worker, Arm& arm) {
    if (plan.diagnose && contenders_[&arm - arms_.data()].sampled) functions[&arm] = worker.sample();
  });
  if (plan.check || plan.diagnose) profile_slices(members, plan.diagnose ? kDiagnosedSlices : 1);
  ask_each(members, [&](Worker& worker, Arm& arm) {
    for (const FunctionShare& f : functions[&arm]) {
      arm.routes.push_back({.op = std::string(kFunction),
                            .type = "",
                            .kernel = f.name,
                            .reason = f.library,
                            .seconds = f.share * arm.pass_seconds()});
    }
    const size_t counted = std::min(arm.workload.kinds.size(), kDiagnosedSlices);
    if (plan.diagnose) add_metrics(kCounter, worker.count(counted), static_cast<double>(counted), arm);
    if (plan.check) check_output(worker, input(arm), arm);
  });
}

bool Crew::has_enough(std::span<const size_t> members, double precision) const {
  bool least = false;
  for (const size_t member : members) {
    const std::vector<float>& slices = arms_[member].slices;
    const double seconds = spent_[member];
    if (seconds >= kAmpleSeconds || slices.size() >= kMostSlices) return true;
    least |= slices.size() >= kLeastSlices && seconds >= kLeastSeconds;
  }
  if (least && !arms_[members[0]].metrics.contains(kUntimed)) precision *= kInvokedSlack;
  return least && (members.size() != 2 ||
                   median_error(arms_[members[0]].slices, arms_[members[1]].slices) <= precision);
}

void Crew::time_slice(std::vector<size_t>& members, size_t turn, std::set<const Arm*> running) {
  reorder(members, turn);
  const auto is_running = [&](size_t member) { return running.contains(&arms_[member]); };
  for (Seconds allowed = kFirstTurn; std::ranges::any_of(members, is_running); allowed = kLaterTurn) {
    ask_each(members, [&](Worker& worker, Arm& arm) {
      if (!running.contains(&arm)) return;
      const std::optional<Worker::Slice> slice =
          worker.slice(turn % arm.workload.kinds.size(), members.size() > 1 ? allowed : Seconds::max());
      if (!slice) return;
      running.erase(&arm);
      arm.slices.push_back(static_cast<float>(slice->seconds * contenders_[&arm - arms_.data()].handicap));
      spent_[&arm - arms_.data()] += slice->elapsed.value_or(arm.slices.back());
      if (!slice->elapsed) arm.metrics[kUntimed] += slice->untimed;
      if (slice->allocations) arm.metrics[kAllocations] += *slice->allocations;
    });
  }
}

std::map<const Arm*, double> Crew::time_slices(std::vector<size_t>& members, double precision) {
  std::map<const Arm*, double> midway;
  bool enough = false;
  for (size_t turn = 0;; ++turn) {
    // Once there is enough, each arm only finishes its pass.
    std::set<const Arm*> running;
    for (const size_t member : members) {
      const Arm& arm = arms_[member];
      if (!enough || arm.slices.size() % arm.workload.kinds.size() != 0) running.insert(&arm);
    }
    if (running.empty()) break;
    time_slice(members, turn, std::move(running));
    enough = enough || has_enough(members, precision);
    if (turn + 1 == kMidway) {
      ask_each(members, [&](Worker& worker, Arm& arm) { midway[&arm] = worker.usage().memory; });
    }
  }
  for (const size_t member : members) {
    Arm& arm = arms_[member];
    if (!arm.metrics.contains(kUntimed)) {
      arm.metrics.erase(kWall);  // whole invocations have no phases that the lab could see
      continue;
    }
    const double untimed = arm.metrics[kUntimed];
    add_metrics(kPhase, {{"timed", total(arm.slices)}, {"between slices", untimed}}, 1, arm);
    arm.metrics[kWall] += total(arm.slices) + untimed;
    for (const char* key : {kUntimed, kAllocations}) {
      if (arm.metrics.contains(key)) arm.metrics[key] /= static_cast<double>(arm.slices.size());
    }
  }
  return midway;
}

void Crew::profile_slices(std::vector<size_t>& members, size_t least) {
  std::map<const Arm*, std::vector<std::vector<Route>>> profiles;
  size_t turns = 0;
  for (const size_t member : members) {
    const Arm& arm = arms_[member];
    turns = std::max({turns, slices_of_every_kind(arm.workload.kinds), std::min(least, arm.slices.size())});
  }
  for (size_t turn = 0; turn < turns; ++turn) {
    reorder(members, turn);
    ask_each(members, [&](Worker& worker, Arm& arm) {
      profiles[&arm].push_back(worker.profile(turn % arm.workload.kinds.size()));
    });
  }
  for (const size_t member : members) {
    arms_[member].routes = per_pass(profiles[&arms_[member]], arms_[member].workload.kinds);
  }
}

}  // namespace inferlab::lab
