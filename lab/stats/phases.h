// Where a worker's wall time went in a round: the time that it was let run, from preparing the cell to its
// last timed slice.
#pragma once

#include "results-schema/records.h"

namespace inferlab::lab {

// Keys of Arm::metrics, in seconds.
constexpr const char* kWall = "wall";
constexpr std::string_view kPhase = "phase.";  // and its name

constexpr const char* kUnexplained = "unexplained";

inline bool is_phase(std::string_view key) { return key == kWall || key.starts_with(kPhase); }

// By name. With the unexplained remainder, which includes the start of the process, they add up to the wall
// time.
inline Metrics phases(const Metrics& metrics) {
  if (!metrics.contains(kWall)) return {};
  Metrics parts{{kUnexplained, metrics.at(kWall)}};
  for (const auto& [key, seconds] : metrics) {
    if (!key.starts_with(kPhase)) continue;
    parts[key.substr(kPhase.size())] += seconds;
    parts[kUnexplained] -= seconds;
  }
  return parts;
}

}  // namespace inferlab::lab
