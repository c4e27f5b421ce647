// Vector traits for AVX-512 F, BW, DQ and VL.
#pragma once

// g++ 12 takes the intrinsics' own undefined vectors for mistakes.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include "kernels/simd/dots.h"
#include "kernels/simd/portable.h"

namespace inferlab::kernels::simd {

struct avx512 : Portable<16> {
  static constexpr Isa kIsa = Isa::avx512;
  static constexpr size_t kFloatTokens = 8;
  static constexpr size_t kIntTokens = 6;  // 32 registers hold both their narrow and their wide sums

  template <int Bits, int Zero, size_t Group>
  using Dot = ByteDotFor<avx512, Bits, Zero, Group>::Dot;
  using Portable::load;
  using Portable::store;

  static auto pin(auto x) {
    asm volatile("" : "+v"(x));
    return x;
  }

  static Int load(const uint16_t* p) { return Int(_mm512_cvtepu16_epi32(read<__m256i>(p))); }
  static Int load(const int8_t* p) { return Int(_mm512_cvtepi8_epi32(read<__m128i>(p))); }
  static Float load(const Half* p) { return _mm512_cvtph_ps(read<__m256i>(p)); }
  static void store(Half* p, Float x) { write(p, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT)); }
  static void store(int8_t* p, Int a, Int b) {
    write(p, _mm512_cvtepi32_epi8(__m512i(a)));
    write(p + kLanes, _mm512_cvtepi32_epi8(__m512i(b)));
  }

  static Float fma(Float a, Float b, Float c) { return _mm512_fmadd_ps(a, b, c); }
  static Float max(Float a, Float b) { return _mm512_max_ps(a, b); }
  static Float min(Float a, Float b) { return _mm512_min_ps(a, b); }
  static Bytes least(Bytes a, Bytes b) { return Bytes(_mm512_min_epu8(__m512i(a), __m512i(b))); }
  static Int round(Float x) { return Int(_mm512_cvtps_epi32(x)); }

  template <int Low, int High>
  static Int byte_pair(Int x) {
    return Int(_mm512_shuffle_epi8(__m512i(x), __m512i(byte_pair_control<Int, Low, High>())));
  }
  static Int look_up(const ByteTable& table, Int indices) {
    return Int(_mm512_shuffle_epi8(_mm512_broadcast_i32x4(read<__m128i>(&table)), __m512i(indices)));
  }
  template <size_t Second>
  static Int interleave(Bytes low, Bytes high) {
    return Int(Second ? _mm512_unpackhi_epi8(__m512i(low), __m512i(high))
                      : _mm512_unpacklo_epi8(__m512i(low), __m512i(high)));
  }

  static Int pair_dot(Int sum, Int a, Int b) { return sum + Int(_mm512_madd_epi16(__m512i(a), __m512i(b))); }
  static Int byte_dot(Int a, Int b) { return Int(_mm512_maddubs_epi16(__m512i(a), __m512i(b))); }
  static Int magnitudes(Int bytes) { return Int(_mm512_abs_epi8(__m512i(bytes))); }
  static Int with_signs_of(Int bytes, Int signs) {
    return Int(
        _mm512_mask_sub_epi8(__m512i(bytes), _mm512_movepi8_mask(__m512i(signs)), __m512i{}, __m512i(bytes)));
  }
};

}  // namespace inferlab::kernels::simd
