// Results that another tool measured, one side after the other.
#pragma once

#include "lab/stats/judge.h"

namespace inferlab::lab {

// Fills in the estimate, the verdict and the note, from arms that have kReportedSeconds.
void judge_reported(std::span<const Arm* const> base, std::span<const Arm* const> head, const Rule& rule,
                    CellResult& result);

}  // namespace inferlab::lab
