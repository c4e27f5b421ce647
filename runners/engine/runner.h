#pragma once

#include "runners/runner.h"

namespace inferlab::lab {

Runner engine_runner();

// Checks a value of the axis `activations`, `kv` or `route`, which the kernels' runner has too.
std::string spell_setting(const std::string& axis, const std::string& value, RunnerContext& context);

// Whether the cell's test runs tokens through the model.
bool uses_the_cache(const Cell& cell);

// The form that others of the same model are held against: f32 activations and cache, and a real model's own
// weights or the largest of a generated one's.
Cell most_precise(std::span<const Cell> forms, RunnerContext& context);

}  // namespace inferlab::lab
