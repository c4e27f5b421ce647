#pragma once

#include "engine/backend/arena.h"
#include "engine/backend/backend.h"
#include "engine/backend/thread_pool.h"

namespace inferlab::engine {

// With the best ISA that this host and build share. Unset if that is scalar code, which reaches no limit.
std::optional<Limits> measure_cpu_limits(ThreadPool& pool, Arena& arena, size_t footprint);

}  // namespace inferlab::engine
