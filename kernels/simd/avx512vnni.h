// AVX-512 with VNNI's dot products.
#pragma once

#include "kernels/simd/avx512.h"

namespace inferlab::kernels::simd {

struct avx512vnni : avx512 {
  static constexpr Isa kIsa = Isa::avx512vnni;
  static constexpr Serves kServes = Serves::int8;

  template <int Bits, int Zero, size_t Group>
  using Dot = WordDot<avx512vnni, false>;

  // In assembly, because g++ 12 copies the sum around each use of the intrinsic.
  static Int byte_dot_onto(Int sum, Int unsigned_bytes, Int signed_bytes) {
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(unsigned_bytes), "v"(signed_bytes));
    return sum;
  }
  template <size_t Word>
  static Int quad_dot(Int sum, Int codes, const int8_t* activations) {
    return byte_dot_onto(sum, codes, splat_word(activations + 4 * Word));
  }
  static Int pair_dot(Int sum, Int a, Int b) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }
};

}  // namespace inferlab::kernels::simd
