// Stores N words of four Bits-bit bytes in N * Bits / 8 words. The bits are cut into planes 8, 4, 2 or 1
// wide, so that a vector of any one word comes back with a shift and a mask per plane.
#pragma once

#include <bit>
#include <cstdint>

#include "kernels/cpu/vector.h"

namespace inferlab::kernels::cpu {

// Done is the number of low bits that earlier planes hold.
template <class S, int Bits, size_t N, int Done = 0>
struct BitPlanes {
  static constexpr int kWidth = static_cast<int>(std::bit_floor(static_cast<unsigned>(Bits - Done)));
  static constexpr size_t kPlaneWords = N * kWidth / 8;
  static constexpr uint32_t kMask = ((1U << kWidth) - 1) * 0x01010101U;
  static constexpr bool kLast = Done + kWidth == Bits;
  static_assert(N * kWidth % 8 == 0);
  using Rest = BitPlanes<S, Bits, N, Done + kWidth>;

  // Writes a vector of rows to out, out + stride, ...
  static void pack(const std::array<typename S::Int, N>& words, uint32_t* out, size_t stride) {
    unroll<kPlaneWords>([&](auto i) {
      typename S::Int plane{};
      unroll<N / kPlaneWords>([&](auto field) {
        plane |= (words[field * kPlaneWords + i] >> Done & static_cast<int32_t>(kMask))
                 << int{field() * kWidth};
      });
      S::store(out + i * stride, plane);
    });
    if constexpr (!kLast) Rest::pack(words, out + kPlaneWords * stride, stride);
  }

  // Word I of a vector of rows.
  template <size_t I>
  static S::Int word(const uint32_t* packed, size_t stride) {
    constexpr int kShift = static_cast<int>(I / kPlaneWords) * kWidth - Done;
    typename S::Int x = S::load(packed + I % kPlaneWords * stride);
    if constexpr (kShift > 0) x >>= kShift;
    if constexpr (kShift < 0) x <<= -kShift;
    x &= static_cast<int32_t>(kMask << Done);
    if constexpr (!kLast) x |= Rest::template word<I>(packed + kPlaneWords * stride, stride);
    return x;
  }
};

}  // namespace inferlab::kernels::cpu
