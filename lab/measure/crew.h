#pragma once

#include <cmath>
#include <functional>
#include <random>
#include <set>
#include <span>

#include "runners/protocol/worker.h"

namespace inferlab::lab {

struct Contender {
  std::string build;
  std::function<std::unique_ptr<Worker>(const Cell&, uint32_t link_seed)> start;
  std::string binary_hash = {};
  bool relinks = false;
  double handicap = 1;   // multiplies its slices' times, to plant a slowdown
  bool sampled = false;  // it cannot tell which kernels it ran, so a diagnosis samples its functions
};

struct Assignment {
  Cell cell;
  Input input;
};

struct Plan {
  double precision =
      HUGE_VAL;  // a noisy round of two arms goes on, for a while, until its error is below this
  // What follows the timed slices.
  bool limits = false;    // the device's limits are measured
  bool check = false;     // the routes are noted, and the output is checked
  bool diagnose = false;  // a longer profile is taken, and events are counted
};

// One fresh process for each contender. It serves the cells that differ only in their test, one round each.
class Crew {
 public:
  // Unless `together`, there is not the memory for all at once, and whole processes take turns. They do so
  // too once a device has run out of memory.
  Crew(std::span<const Contender> contenders, std::span<const uint32_t> link_seeds, bool together,
       std::mt19937_64& random);

  // Seeds, assignments and arms are in the contenders' order. A crash or a hang ends that arm alone.
  std::vector<Arm> measure(std::span<const Assignment> assignments, const Plan& plan);

 private:
  void measure(std::vector<size_t> members, std::span<const Assignment> assignments, const Plan& plan);
  // Gives each arm's memory after its first few slices.
  std::map<const Arm*, double> time_slices(std::vector<size_t>& members, double precision);
  void time_slice(std::vector<size_t>& members, size_t turn, std::set<const Arm*> running);
  [[nodiscard]] bool has_enough(std::span<const size_t> members, double precision) const;
  void profile_slices(std::vector<size_t>& members, size_t least);
  void ask_each(std::vector<size_t>& members, const std::function<void(Worker&, Arm&)>& request);
  void reorder(std::vector<size_t>& members, size_t turn);

  std::span<const Contender> contenders_;
  std::span<const uint32_t> link_seeds_;
  bool together_;
  bool crowded_ = false;  // a worker has run out of device memory
  std::mt19937_64* random_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<Arm> arms_;
  std::vector<double> spent_;  // seconds on each arm's slices
};

}  // namespace inferlab::lab
