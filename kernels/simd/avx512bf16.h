// AVX-512 with VNNI, VBMI and BF16's dot product.
#pragma once

#include "kernels/simd/avx512vbmi.h"

namespace inferlab::kernels::simd {

struct avx512bf16 : avx512vbmi {
  static constexpr Isa kIsa = Isa::avx512bf16;
  static constexpr Serves kServes = Serves::bf16;

  // pair_dot for two bf16 values in each lane.
  static Float bf16_dot(Float sum, Int a, Int b) { return _mm512_dpbf16_ps(sum, __m512bh(a), __m512bh(b)); }
};

}  // namespace inferlab::kernels::simd
