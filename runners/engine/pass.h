// What one pass of an engine test asks of the model: its cost, and the logits that show whether it is right.
#pragma once

#include "engine/model/model.h"
#include "runners/worker/on_backend.h"

namespace inferlab::worker {

inline constexpr size_t kBatch = 512;

// The counts are of each sequence.
struct Pass {
  size_t tokens;
  size_t batch = kBatch;
  size_t outputs = 1;  // rows of logits
  size_t depth = 0;
  size_t sequences = 1;  // that share the batches
};

// Adds the arithmetic that `times` such passes need, and the bytes of weights and cache that they must read.
void add_costs(const engine::Model& model, const Request& request, const Pass& pass, size_t times, Job& job);

// The pass, halved until the scalar kernels finish it in about ten seconds. They have to, as the reference.
Pass affordable(const engine::Model& model, Pass pass);

// The logits of the last tokens of a pass, which is made longer if it is short.
Output teacher_forced(const engine::Model& model, Pass pass);

}  // namespace inferlab::worker
