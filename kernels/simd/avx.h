// Vector traits for AVX with no AVX2, FMA or F16C: floats are 256 bits wide, and integers 128.
#pragma once

#include <immintrin.h>

#include "kernels/simd/dots.h"
#include "kernels/simd/portable.h"

namespace inferlab::kernels::simd {

struct avx : Portable<8> {
  // The traits for integer work.
  struct Narrow : Portable<4> {
    static constexpr size_t kFloatTokens = 5;
    static constexpr size_t kIntTokens = 4;

    template <int Bits, int Zero, size_t Group>
    using Dot = ByteDotFor<Narrow, Bits, Zero, Group>::Dot;
    using Portable::load;
    using Portable::store;

    static auto pin(auto x) {
      asm volatile("" : "+x"(x));
      return x;
    }

    // As a float, because only that broadcast is a plain load.
    static Int splat_word(const void* p) {
      Float x = _mm_set1_ps(read<float>(p));
      asm("" : "+x"(x));
      return Int(x);
    }
    static Int load(const uint16_t* p) { return Int(_mm_cvtepu16_epi32(_mm_loadu_si64(p))); }
    static Int load(const int8_t* p) { return Int(_mm_cvtepi8_epi32(_mm_cvtsi32_si128(read<int32_t>(p)))); }
    static Float load(const Half* p) { return from_halves(load(&p->bits) << 16 >> 3); }
    static void store(int8_t* p, Int a, Int b) {
      const __m128i shorts = _mm_packs_epi32(__m128i(a), __m128i(b));
      _mm_storeu_si64(p, _mm_packs_epi16(shorts, shorts));
    }

    static Float max(Float a, Float b) { return _mm_max_ps(a, b); }
    static Bytes least(Bytes a, Bytes b) { return Bytes(_mm_min_epu8(__m128i(a), __m128i(b))); }
    static Int round(Float x) { return Int(_mm_cvtps_epi32(x)); }

    template <int Low, int High>
    static Int byte_pair(Int x) {
      return Int(_mm_shuffle_epi8(__m128i(x), __m128i(byte_pair_control<Int, Low, High>())));
    }
    static Int look_up(const ByteTable& table, Int indices) {
      return Int(_mm_shuffle_epi8(read<__m128i>(&table), __m128i(indices)));
    }
    template <size_t Second>
    static Int interleave(Bytes low, Bytes high) {
      return Int(Second ? _mm_unpackhi_epi8(__m128i(low), __m128i(high))
                        : _mm_unpacklo_epi8(__m128i(low), __m128i(high)));
    }

    static Int pair_dot(Int sum, Int a, Int b) { return sum + Int(_mm_madd_epi16(__m128i(a), __m128i(b))); }
    static Int byte_dot(Int a, Int b) { return Int(_mm_maddubs_epi16(__m128i(a), __m128i(b))); }
    static Int magnitudes(Int bytes) { return Int(_mm_abs_epi8(__m128i(bytes))); }
    static Int with_signs_of(Int bytes, Int signs) {
      return Int(_mm_sign_epi8(__m128i(bytes), __m128i(signs)));
    }
  };

  static constexpr Isa kIsa = Isa::avx;
  static constexpr size_t kFloatTokens = 5;  // each product needs a register before it is added
  static constexpr size_t kStreamedTiles = 2;

  using Portable::load;

  static auto pin(auto x) {
    asm volatile("" : "+x"(x));
    return x;
  }

  static Int join(Narrow::Int low, Narrow::Int high) {
    return Int(_mm256_set_m128i(__m128i(high), __m128i(low)));
  }
  template <size_t Second>
  static Narrow::Int half(Int x) {
    return Narrow::Int(_mm256_extractf128_si256(__m256i(x), Second));
  }

  static Int load(const uint16_t* p) { return join(Narrow::load(p), Narrow::load(p + 4)); }
  static Int load(const int8_t* p) { return join(Narrow::load(p), Narrow::load(p + 4)); }
  static Float load(const Half* p) {
    const auto halves = read<__m128i>(p);
    return from_halves(join(Narrow::Int(_mm_unpacklo_epi16(__m128i{}, halves)) >> 3,
                            Narrow::Int(_mm_unpackhi_epi16(__m128i{}, halves)) >> 3));
  }

  // Pinned, or g++ does many products before it adds any, and spills them.
  static Float fma(Float a, Float b, Float c) { return pin(a * b + c); }
  static Float max(Float a, Float b) { return _mm256_max_ps(a, b); }
  static Float min(Float a, Float b) { return _mm256_min_ps(a, b); }
  static Int round(Float x) { return Int(_mm256_cvtps_epi32(x)); }
};

}  // namespace inferlab::kernels::simd
