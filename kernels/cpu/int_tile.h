// The panel and the loops that an ISA multiplies a quantised format with.
#pragma once

#include "kernels/cpu/crossed_loop.h"

namespace inferlab::kernels::cpu {

template <class S, class F>
struct IntTile {
  static constexpr Coding kCoding = byte_coding<F>();
  static_assert((int64_t{1} << (kCoding.bits + kCoding.scale_bits)) * 127 * F::kValues <= INT32_MAX,
                "a block's sum would overflow 32 bits");

  using Simd = S;
  using Dot = S::template Dot<kCoding.bits, kCoding.zero, kCoding.group>;
  static constexpr int kRounding = Dot::kSignedCodes ? 0 : kCoding.zero;  // Activation::set's argument
  using Packed = IntPanel<S, F, Dot::kSignedCodes>;
  static constexpr Grouping kGrouping{F::kValues, kCoding.group, kCoding.scale_bits > 0, kCoding.mins,
                                      kRounding != 0};
  using Loop = IntLoop<S, Dot, kGrouping>;
  // Crossed products need activations that leave room for a code.
  static constexpr bool kCrossed = Dot::kPeak + (1 << kCoding.bits) / 2 <= 128;
  using BatchLoop = std::conditional_t<  // for unpacked weights
      kCrossed,
      CrossedLoop<S, Dot,
                  Grouping{kGrouping.values, kGrouping.group, kGrouping.scales, kGrouping.mins, true}>,
      Loop>;
};

}  // namespace inferlab::kernels::cpu
