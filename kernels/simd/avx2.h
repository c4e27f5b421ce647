// Vector traits for AVX2 with FMA and F16C.
// Float and Int are compiler vectors, so arithmetic, shifts and masks are written as operators.
#pragma once

#include <immintrin.h>

#include <cstring>

#include "kernels/dispatch/isa.h"
#include "kernels/formats/bf16.h"
#include "kernels/formats/half.h"

namespace inferlab::kernels::simd {

struct avx2 {
  static constexpr Isa kIsa = Isa::avx2;
  static constexpr size_t kLanes = 8;  // of 32 bits
  // Tokens in a tile that is two vectors tall: what 16 registers hold beside the operands.
  static constexpr size_t kFloatTokens = 6;
  static constexpr size_t kIntTokens = 4;

  using Float = float __attribute__((vector_size(32)));
  using Int = int32_t __attribute__((vector_size(32)));

  static Float splat(float x) { return _mm256_set1_ps(x); }
  static Float load(const float* p) { return _mm256_loadu_ps(p); }
  static Float load(const Half* p) { return _mm256_cvtph_ps(load_128(p)); }
  static Float load(const BF16::Block* p) { return Float(Int(_mm256_cvtepu16_epi32(load_128(p))) << 16); }
  static Int load(const uint32_t* p) { return Int(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(p))); }
  static void store(float* p, Float x) { _mm256_storeu_ps(p, x); }
  static void store(Half* p, Float x) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(p), _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
  }

  // The four bytes at p, in every lane.
  static Int splat_word(const void* p) { return Int(_mm256_broadcast_ss(static_cast<const float*>(p))); }

  static Float fma(Float a, Float b, Float c) { return _mm256_fmadd_ps(a, b, c); }
  static Float max(Float a, Float b) { return _mm256_max_ps(a, b); }
  static Float min(Float a, Float b) { return _mm256_min_ps(a, b); }
  static Float to_float(Int x) { return _mm256_cvtepi32_ps(__m256i(x)); }
  static Int round(Float x) { return Int(_mm256_cvtps_epi32(x)); }
  static float sum(Float x) {
    return reduce(x, [](Float a, Float b) { return a + b; });
  }
  static float largest(Float x) { return reduce(x, max); }

  // Products of complex numbers, stored as (real, imaginary) pairs.
  static Float complex_product(Float a, Float b) {
    return _mm256_fmaddsub_ps(a, _mm256_moveldup_ps(b), _mm256_permute_ps(a, 0xb1) * _mm256_movehdup_ps(b));
  }

  // Narrows four vectors to bytes, in order.
  static void store_bytes(int8_t* p, Int a, Int b, Int c, Int d) {
    const __m256i mixed = _mm256_packs_epi16(_mm256_packs_epi32(__m256i(a), __m256i(b)),
                                             _mm256_packs_epi32(__m256i(c), __m256i(d)));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(p),
                        _mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
  }

  // Bytes Low and High of each lane, extended to its two 16-bit halves.
  template <int Low, int High, bool Signed>
  static Int byte_pair(Int x) {
    constexpr int32_t kPick =
        Signed ? 0x00800080 | Low << 8 | High << 24 : int32_t(0x80008000) | Low | High << 16;
    constexpr int32_t kNext = Signed ? 0x04000400 : 0x00040004;
    const __m256i pair =
        _mm256_shuffle_epi8(__m256i(x), __m256i(kPick + Int{0, 1, 2, 3, 0, 1, 2, 3} * kNext));
    return Int(Signed ? _mm256_srai_epi16(pair, 8) : pair);
  }

  // a.low * b.low + a.high * b.high, over the signed 16-bit halves of each lane.
  static Int pair_dot(Int a, Int b) { return Int(_mm256_madd_epi16(__m256i(a), __m256i(b))); }

  // Accumulate, then widen: in each lane, the sum of (code - Zero) * activation over a group of weights,
  // taken four bytes at a time. Codes have Bits bits, and activations lie in [-127, 127].
  // This form sums in the two 16-bit halves of the lane. It starts at -Zero times the activations that
  // each half will meet and wraps around on the way, so only the final value has to fit.
  template <int Bits, int Zero, size_t Group>
  struct Dot {
    static constexpr int kLargestWeight = Zero > 0 ? Zero : (1 << Bits) - 1;
    static_assert(2 * ((1 << Bits) - 1) * 127 <= INT16_MAX, "vpmaddubsw would saturate");
    static_assert(Group / 2 * kLargestWeight * 127 <= INT16_MAX, "a group's sum would overflow 16 bits");

    static constexpr uint32_t kFlip = 0;  // packing XORs four codes with this

    // The start value for a group of activations.
    static int32_t start(const int8_t* activations) {
      const __m128i zero = _mm_set1_epi8(Zero);
      __m128i sum = _mm_setzero_si128();
      for (size_t i = 0; i < Group; i += 16) {
        sum = _mm_sub_epi16(sum, _mm_maddubs_epi16(zero, load_128(activations + i)));
      }
      sum = _mm_add_epi16(sum, _mm_shuffle_epi32(sum, 0x4e));
      return _mm_cvtsi128_si32(_mm_add_epi16(sum, _mm_shuffle_epi32(sum, 0xb1)));
    }

    static Int first(const int32_t& start, Int codes, Int activations) {
      if constexpr (Zero != 0) return add(splat_word(&start), codes, activations);
      return in_register(_mm256_maddubs_epi16(__m256i(codes), __m256i(activations)));
    }
    static Int add(Int sum, Int codes, Int activations) {
      return in_register(
          _mm256_add_epi16(__m256i(sum), _mm256_maddubs_epi16(__m256i(codes), __m256i(activations))));
    }
    static Int widen(Int sum) { return pair_dot(sum, Int{} + 0x00010001); }
    static Int widen(Int sum, Int scale_pair) { return pair_dot(sum, scale_pair); }
  };

  // Eight-bit codes leave no room in 16 bits: store them signed, move each sign to the activation, and
  // widen every product.
  template <size_t Group>
  struct Dot<8, 128, Group> {
    static_assert(2 * 128 * 127 <= INT16_MAX, "vpmaddubsw would saturate");

    static constexpr uint32_t kFlip = 0x80808080;

    static int32_t start(const int8_t* /*activations*/) { return 0; }
    static Int first(const int32_t& /*start*/, Int codes, Int activations) {
      return add(Int{}, codes, activations);
    }
    static Int add(Int sum, Int codes, Int activations) {
      const __m256i products = _mm256_maddubs_epi16(_mm256_abs_epi8(__m256i(codes)),
                                                    _mm256_sign_epi8(__m256i(activations), __m256i(codes)));
      return in_register(__m256i(sum + pair_dot(Int(products), Int{} + 0x00010001)));
    }
    static Int widen(Int sum) { return sum; }
  };

 private:
  static __m128i load_128(const void* p) { return _mm_loadu_si128(static_cast<const __m128i*>(p)); }

  // Stops the compiler from turning a chain of integer additions into a tree, which spills.
  static Int in_register(__m256i x) {
    asm volatile("" : "+x"(x));
    return Int(x);
  }

  static float reduce(Float x, auto combine) {
    x = combine(x, _mm256_permute2f128_ps(x, x, 1));
    x = combine(x, _mm256_permute_ps(x, 0x4e));
    return combine(x, _mm256_permute_ps(x, 0xb1))[0];
  }
};

}  // namespace inferlab::kernels::simd
