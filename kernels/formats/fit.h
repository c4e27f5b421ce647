// Choosing the codes, scales and factors that stand for a block of values with the least error.
#pragma once

#include <algorithm>
#include <bit>
#include <span>

#include "kernels/formats/coding.h"

namespace inferlab::kernels {

// 2^-128 and 2^-127 are subnormal.
inline float to_float(Power p) {
  return std::bit_cast<float>(p.biased < 2 ? 0x200000U << p.biased : (p.biased - 1U) << 23);
}

// A table of whole-numbered levels, arranged for rounding: v is nearest to entry floor(2 * v) + 256.
struct Levels {
  std::array<float, 512> level{};
  std::array<uint8_t, 512> code{};

  constexpr explicit Levels(const std::array<int8_t, 16>& levels) {
    for (int entry = 0; entry < 512; ++entry) {
      const auto* nearest = std::ranges::min_element(levels, {}, [&](int candidate) {
        const int quarters = 4 * candidate - (2 * (entry - 256) + 1);
        return quarters * quarters;
      });
      level[entry] = *nearest;
      code[entry] = static_cast<uint8_t>(nearest - levels.data());
    }
  }
};

template <class F>
inline constexpr Levels kLevelsOf{F::kLevels};

struct Target {
  Coding coding;
  const Levels* table;            // null for evenly spaced levels
  std::span<const float> values;  // of one block: 256 where it has scales, otherwise 32
  const float* importance;        // of each value's squared error; null when unknown
};

// Both write the members of Fields. A Power goes with a table, one group, and no scales or mins.
void fit(const Target& target, uint8_t* codes, uint8_t* scales, Half& d, Half& dmin);
void fit(const Target& target, uint8_t* codes, uint8_t* scales, Power& d, Power& dmin);

}  // namespace inferlab::kernels
