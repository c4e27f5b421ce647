// Why a cell moved, from what the two sides recorded. A pure function.
#pragma once

#include "lab/stats/judge.h"

namespace inferlab::lab {

struct Cause {
  std::string subject;          // "matmul q4_k, 1 token"
  std::string change;           // "route changed, gemv.q4_k.avx2 -> ..."
  std::string family;           // cells whose first causes share this moved together
  std::optional<double> share;  // of the difference in time
  std::string parts = {};       // how its own change divides

  [[nodiscard]] std::string text(bool slower) const;
};

// The likeliest first. A changed route or setting is reported even when the time did not move.
std::vector<Cause> explain(const CellResult& result, const std::optional<Build>& base,
                           const std::optional<Build>& head);

// Evidence that names no cause, for a cell that moved: the phases of the wall time, and the counters.
std::vector<std::string> circumstances(const CellResult& result);

}  // namespace inferlab::lab
