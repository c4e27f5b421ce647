// AVX-512 on AMD's Zen 5. Two of its four vector units multiply and all four add, so it gains by
// crossed_loop.h.
#pragma once

#include "kernels/simd/avx512bf16.h"

namespace inferlab::kernels::simd {

struct zen5 : avx512bf16 {
  static constexpr Isa kIsa = Isa::zen5;
  static constexpr Serves kServes = Serves::crossed;
  static constexpr bool kCrossesFloats = true;

  // Longer codes would cost the activations too much of their range.
  template <int Bits, int Zero, size_t Group>
  using Dot = std::conditional_t<Bits <= 5, RoomyDot<zen5, std::max(Bits, 4)>, WordDot<zen5, false>>;
};

}  // namespace inferlab::kernels::simd
