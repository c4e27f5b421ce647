// NEON with dot products and the int8 matrix extension, which multiplies two rows with two tokens at once.
#pragma once

#include "kernels/simd/neondot.h"

namespace inferlab::kernels::simd {

struct neoni8mm : neondot {
  static constexpr Isa kIsa = Isa::neoni8mm;

  // From two words of four rows: eight bytes each of rows 0 and 1, and of rows 2 and 3.
  static void pair_words(Int& first, Int& second) {
    const int32x4x2_t zipped = vzipq_s32(int32x4_t(first), int32x4_t(second));
    first = Int(zipped.val[0]);
    second = Int(zipped.val[1]);
  }

  // Adds the products of two rows with eight activations of two tokens, as [row][token].
  static Int matrix_dot(Int sums, Int two_rows, const int8_t* first, const int8_t* second) {
    return Int(
        vmmlaq_s32(int32x4_t(sums), int8x16_t(two_rows), vcombine_s8(vld1_s8(first), vld1_s8(second))));
  }

  // From the sums of rows 0 and 1, and of rows 2 and 3: those of each token.
  static void part_tokens(Int& first, Int& second) {
    const int32x4x2_t parted = vuzpq_s32(int32x4_t(first), int32x4_t(second));
    first = Int(parted.val[0]);
    second = Int(parted.val[1]);
  }
};

}  // namespace inferlab::kernels::simd
