// NEON with the dot product extension.
#pragma once

#include "kernels/simd/neon.h"

namespace inferlab::kernels::simd {

struct neondot : neon {
  static constexpr Isa kIsa = Isa::neondot;
  static constexpr Serves kServes = Serves::int8;
  static constexpr size_t kIntTokens = 6;

  template <int Bits, int Zero, size_t Group>
  using Dot = WordDot<neondot, Bits == 8>;

  // One load serves four words.
  template <size_t Word>
  static Int quad_dot(Int sum, Int codes, const int8_t* activations) {
    return Int(
        vdotq_laneq_s32(int32x4_t(sum), int8x16_t(codes), vld1q_s8(activations + Word / 4 * 16), Word % 4));
  }
};

}  // namespace inferlab::kernels::simd
