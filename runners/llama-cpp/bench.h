// For a llama.cpp that our worker cannot be made for: each slice is a llama-bench with one repetition.
#pragma once

#include "runners/protocol/worker.h"

namespace inferlab::lab {

std::unique_ptr<Worker> start_llama_bench(const Command& program, Seconds timeout);

}  // namespace inferlab::lab
