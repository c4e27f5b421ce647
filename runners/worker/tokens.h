// What the workers of different engines must do alike, so that one can be held against another.
#pragma once

#include <span>

#include "runners/worker/serve.h"

namespace inferlab::worker {

// Of logits. On a real model one token's error varies severalfold with the rounding, and so would a mean of a
// few.
constexpr size_t kCheckedRows = 24;
// With experts, a row may be far off by chance, and it takes more to outweigh that.
constexpr size_t checked_rows(bool routed) { return routed ? 2 * kCheckedRows : kCheckedRows; }

std::vector<int32_t> seeded_tokens(size_t count, size_t vocabulary);

// A slice draws tokens from seeded logits, as many as the model's vocabulary.
std::unique_ptr<Job> sampling_job(size_t vocabulary, size_t draws,
                                  std::function<void(std::span<const float>)> draw);

}  // namespace inferlab::worker
