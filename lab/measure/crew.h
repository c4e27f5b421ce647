#pragma once

#include <functional>
#include <random>
#include <span>

#include "runners/protocol/worker.h"

namespace inferlab::lab {

struct Contender {
  std::string build;
  std::function<std::unique_ptr<Worker>(const Cell&)> start;
  std::string binary_hash = {};
};

struct Assignment {
  Cell cell;
  Input input;
};

// One fresh process for each contender. It serves the cells that differ only in their test, one round each.
class Crew {
 public:
  // Unless `together`, there is not the memory for all at once, and whole processes take turns.
  Crew(std::span<const Contender> contenders, bool together, std::mt19937_64& random);

  // Assignments and arms are in the contenders' order. A crash or a hang ends that arm alone.
  // With `examine`, each arm is also profiled and has its output checked, after the timed slices.
  std::vector<Arm> measure(std::span<const Assignment> assignments, bool examine);

 private:
  void measure(std::vector<size_t> members, std::span<const Assignment> assignments, bool examine);
  // Gives each arm's memory after its first few slices.
  std::map<const Arm*, double> time_slices(std::vector<size_t>& members);
  void profile_slices(std::vector<size_t>& members);
  void take_turn(std::vector<size_t>& members, size_t turn,
                 const std::function<void(Worker&, Arm&)>& request);

  std::span<const Contender> contenders_;
  bool together_;
  std::mt19937_64* random_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<Arm> arms_;
};

}  // namespace inferlab::lab
