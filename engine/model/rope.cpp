#include "engine/model/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/error.h"

namespace inferlab::engine {
namespace {

// YaRN keeps the pairs that turn over 32 times in the original context, slows those that turn less than once,
// and blends those between.
void apply_yarn(const Config& c, float base, Rope& rope) {
  const auto pair_that_turns = [&](float times) {
    const float positions = static_cast<float>(c.rope_scaling.yarn_context) / times;
    return static_cast<float>(c.head_size) * std::log(positions / (2 * std::numbers::pi_v<float>)) /
           (2 * std::log(base));
  };
  const float first = std::max(std::floor(pair_that_turns(32)), 0.0F);
  const float last = std::min(std::ceil(pair_that_turns(1)), static_cast<float>(c.head_size - 1));
  for (size_t i = 0; i < rope.frequencies.size(); ++i) {
    const float slowed =
        std::clamp((static_cast<float>(i) - first) / std::max(last - first, 1e-3F), 0.0F, 1.0F);
    rope.frequencies[i] *= std::lerp(1.0F, 1 / c.rope_scaling.factor, slowed);
  }
  rope.magnitude *= yarn_magnitude(c.rope_scaling.factor);
}

}  // namespace

std::vector<float> base_frequencies(float base, size_t head_size) {
  std::vector<float> frequencies(head_size / 2);
  for (size_t i = 0; i < frequencies.size(); ++i) {
    frequencies[i] = std::pow(base, -static_cast<float>(i) / static_cast<float>(frequencies.size()));
  }
  return frequencies;
}

float yarn_magnitude(float factor) { return 1 + 0.1F * std::log(std::max(factor, 1.0F)); }

Rope make_rope(const Config& c, bool windowed, std::span<const float> divisors) {
  const float base = windowed && c.local_rope_base > 0 ? c.local_rope_base : c.rope_base;
  const bool halves = c.architecture.positions == Positions::rope_halves;
  Rope rope{base_frequencies(base, c.head_size), c.rope_scaling.magnitude,
            halves ? kernels::Pairing::halves : kernels::Pairing::neighbours};
  for (size_t i = 0; i < divisors.size(); ++i) rope.frequencies[i] /= divisors[i];
  if (!windowed || c.architecture.local_rope_base == 0) {
    if (c.rope_scaling.yarn_context > 0) {
      apply_yarn(c, base, rope);
    } else {
      for (float& frequency : rope.frequencies) frequency /= c.rope_scaling.factor;
    }
  }
  if (!std::ranges::all_of(rope.frequencies, [](float f) { return std::isfinite(f); })) {
    throw Error("RoPE's base, scaling and factors give a frequency that is not finite");
  }
  return rope;
}

}  // namespace inferlab::engine
