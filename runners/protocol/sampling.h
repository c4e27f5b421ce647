// Which functions a program spends its time in, by perf's CPU clock, which needs no hardware counters.
#pragma once

#include <functional>

#include "runners/protocol/process.h"

namespace inferlab::lab {

struct FunctionShare {
  std::string name;
  std::string library;
  double share;  // of the samples
};

// Samples a process, and those that it starts, while `step` is repeated for a few tenths of a second. The
// lab's own samples are left out. Empty if perf is missing or may not sample.
std::vector<FunctionShare> sample_functions(pid_t process, const std::function<void()>& step);

// From lines of share, samples, program, library and symbol, with tabs between. Tiny shares are left out.
std::vector<FunctionShare> read_perf_report(const std::string& report, const std::string& left_out_program);

}  // namespace inferlab::lab
