// The tests ppl, kld, imatrix and hellaswag. A slice is a chunk or a task, with its scoring.
#pragma once

#include "runners/engine/pass.h"

namespace inferlab::worker {

// Null for any other test.
std::unique_ptr<Job> evaluation_job(const engine::Model& model, const Request& request);

}  // namespace inferlab::worker
