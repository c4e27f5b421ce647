// Threads that were stopped may all wake on one CPU, and there spin for each other. llama.h offers no way to
// pin them that all versions have, so they are found by their use of the CPU.
#pragma once

#include <cstddef>
#include <functional>

namespace inferlab::llama {

// Runs `work`, and if exactly this many lasting threads did it, gives each a CPU of its own. Threads that are
// started for each graph would take on their starter's CPU, so those are left alone.
void pin_threads_of(const std::function<void()>& work, size_t threads);

// Before anything that may start threads.
void unpin_threads();

}  // namespace inferlab::llama
