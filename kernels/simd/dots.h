// Accumulate, then widen: in each lane, the sum of code * activation over a span of weights, taken four bytes
// at a time. Activations lie in [-127, 127]. An ISA's Dot<Bits, Zero, Group> names one of these ways.
//
// Where a format's codes have a zero, a sum starts at -zero times the activations that it will meet, so the
// inner loop subtracts nothing.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/formats/int8.h"

namespace inferlab::kernels::simd {

// Sums in the two 16-bit halves of a lane. They may wrap around on the way: only the final value has to fit.
template <class S, size_t Span>
struct ShortDot {
  using Int = S::Int;
  using Shorts = S::Shorts;

  static constexpr int kPeak = kInt8Peak;  // of the activations
  static constexpr size_t kSpan = Span;
  static constexpr bool kSignedCodes = false;
  static constexpr bool kPairedScales = true;  // a scale is in both halves of its lane

  template <size_t Word>
  static Int add(Int sum, Int codes, const int8_t* activations) {
    sum = Int(Shorts(sum) + Shorts(S::byte_dot(codes, S::splat_word(activations + 4 * Word))));
    return S::pin(sum);  // or the chain of additions becomes a tree, which spills
  }
  static Int negate(Int sum) { return Int(-Shorts(sum)); }
  static Int widen(Int sum) { return S::pair_dot(Int{}, sum, Int{} + 0x00010001); }
  static Int widen(Int total, Int sum, Int scale) { return S::pair_dot(total, sum, scale); }
};

// Sums in 32 bits, with the ISA's quad_dot.
template <class S, bool SignedCodes>
struct WordDot {
  using Int = S::Int;

  static constexpr int kPeak = kInt8Peak;
  static constexpr size_t kSpan = 32;
  static constexpr bool kSignedCodes = SignedCodes;  // they are stored less their zero
  static constexpr bool kPairedScales = false;

  template <size_t Word>
  static Int add(Int sum, Int codes, const int8_t* activations) {
    return S::template quad_dot<Word>(sum, codes, activations);
  }
  static Int negate(Int sum) { return -sum; }
  static Int widen(Int sum) { return sum; }
  static Int widen(Int total, Int sum, Int scale) {
    return S::pin(total + sum * scale);  // or two groups' sums wait for each other, and spill
  }
};

// Leaves room in a byte for an activation plus a code, which crossed products need. The activations lose 0.1
// bit beside 4-bit codes, and 0.2 beside 5-bit ones.
template <class S, int Bits>
struct RoomyDot : WordDot<S, false> {
  static constexpr int kPeak = 128 - (1 << (Bits - 1));
};

// Eight-bit codes leave no room in 16 bits: move each code's sign to the activation, and widen every product.
template <class S>
struct SignMovingDot : WordDot<S, true> {
  using Int = S::Int;
  static_assert(2 * 128 * 127 <= INT16_MAX, "byte_dot would saturate");

  template <size_t Word>
  static Int add(Int sum, Int codes, const int8_t* activations) {
    const Int four = S::with_signs_of(S::splat_word(activations + 4 * Word), codes);
    sum = S::pair_dot(sum, S::byte_dot(S::magnitudes(codes), four), Int{} + 0x00010001);
    return S::pin(sum);
  }
};

// For an ISA whose byte_dot adds two products of an unsigned and a signed byte into 16 bits, saturating.
template <class S, int Bits, int Zero, size_t Group>
struct ByteDotFor {
  static constexpr size_t kLargestProduct = size_t{127} * (Zero > 0 ? Zero : (1 << Bits) - 1);
  static constexpr size_t kSpan = Group / 2 * kLargestProduct <= INT16_MAX ? Group : Group / 2;
  static_assert(Bits == 8 || 2 * ((1 << Bits) - 1) * 127 <= INT16_MAX, "byte_dot would saturate");
  static_assert(Bits == 8 || kSpan / 2 * kLargestProduct <= INT16_MAX, "a sum would overflow 16 bits");

  using Dot = std::conditional_t<Bits == 8, SignMovingDot<S>, ShortDot<S, kSpan>>;
};

}  // namespace inferlab::kernels::simd
