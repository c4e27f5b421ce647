#pragma once

#include "engine/backend/backend.h"
#include "runners/worker/serve.h"

namespace inferlab::worker {

// The device that a back end would use. The reason why there is none is for the cells that need it.
std::optional<Subject::Device> find_device(const engine::BackendInfo& info);

}  // namespace inferlab::worker
