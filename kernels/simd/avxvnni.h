// AVX2 with the 256-bit dot products of AVX-VNNI.
#pragma once

#include "kernels/simd/avx2.h"

namespace inferlab::kernels::simd {

struct avxvnni : avx2 {
  static constexpr Isa kIsa = Isa::avxvnni;
  static constexpr Serves kServes = Serves::int8;
  static constexpr size_t kIntTokens = 6;  // a product takes up to five cycles, and two start in each

  template <int Bits, int Zero, size_t Group>
  using Dot = WordDot<avxvnni, false>;

  // In assembly, because g++ 12 copies the sum around each use of the intrinsic.
  template <size_t Word>
  static Int quad_dot(Int sum, Int codes, const int8_t* activations) {
    asm volatile("%{vex%} vpdpbusd %2, %1, %0"
                 : "+x"(sum)
                 : "x"(codes), "x"(splat_word(activations + 4 * Word)));
    return sum;
  }
  static Int pair_dot(Int sum, Int a, Int b) {
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
  }
};

}  // namespace inferlab::kernels::simd
