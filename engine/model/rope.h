// The angles by which RoPE turns queries and keys.
#pragma once

#include "engine/model/config.h"
#include "kernels/dispatch/kernel.h"

namespace inferlab::engine {

struct Rope {
  std::vector<float> frequencies;  // radians per position, for each pair in a head
  float magnitude;
  kernels::Pairing pairing;

  bool operator==(const Rope&) const = default;
};

// The frequencies before any scaling.
std::vector<float> base_frequencies(float base, size_t head_size);

// What YaRN multiplies queries and keys by.
float yarn_magnitude(float factor);

// For layers with a window or without. `divisors` is the rope_freqs tensor, or empty.
Rope make_rope(const Config& config, bool windowed, std::span<const float> divisors);

}  // namespace inferlab::engine
