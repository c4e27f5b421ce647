// Vector traits for AVX2 with FMA and F16C.
#pragma once

#include <immintrin.h>

#include "kernels/simd/dots.h"
#include "kernels/simd/portable.h"

namespace inferlab::kernels::simd {

struct avx2 : Portable<8> {
  static constexpr Isa kIsa = Isa::avx2;
  // Tokens in a tile that is two vectors tall: what 16 registers hold beside the operands.
  static constexpr size_t kFloatTokens = 6;
  static constexpr size_t kIntTokens = 4;

  template <int Bits, int Zero, size_t Group>
  using Dot = ByteDotFor<avx2, Bits, Zero, Group>::Dot;
  using Portable::load;
  using Portable::store;

  static auto pin(auto x) {
    asm volatile("" : "+x"(x));
    return x;
  }

  static Int load(const uint16_t* p) { return Int(_mm256_cvtepu16_epi32(read<__m128i>(p))); }
  static Int load(const int8_t* p) { return Int(_mm256_cvtepi8_epi32(_mm_loadu_si64(p))); }
  static Float load(const Half* p) { return _mm256_cvtph_ps(read<__m128i>(p)); }
  static void store(Half* p, Float x) { write(p, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT)); }
  static void store(int8_t* p, Int a, Int b) {
    const __m256i shorts = _mm256_permute4x64_epi64(_mm256_packs_epi32(__m256i(a), __m256i(b)), 0xd8);
    write(p, _mm_packs_epi16(_mm256_castsi256_si128(shorts), _mm256_extracti128_si256(shorts, 1)));
  }

  static Float fma(Float a, Float b, Float c) { return _mm256_fmadd_ps(a, b, c); }
  static Float max(Float a, Float b) { return _mm256_max_ps(a, b); }
  static Float min(Float a, Float b) { return _mm256_min_ps(a, b); }
  static Bytes least(Bytes a, Bytes b) { return Bytes(_mm256_min_epu8(__m256i(a), __m256i(b))); }
  static Int round(Float x) { return Int(_mm256_cvtps_epi32(x)); }

  template <int Low, int High>
  static Int byte_pair(Int x) {
    return Int(_mm256_shuffle_epi8(__m256i(x), __m256i(byte_pair_control<Int, Low, High>())));
  }
  static Int look_up(const ByteTable& table, Int indices) {
    return Int(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(read<__m128i>(&table)), __m256i(indices)));
  }
  template <size_t Second>
  static Int interleave(Bytes low, Bytes high) {
    return Int(Second ? _mm256_unpackhi_epi8(__m256i(low), __m256i(high))
                      : _mm256_unpacklo_epi8(__m256i(low), __m256i(high)));
  }

  static Int pair_dot(Int sum, Int a, Int b) { return sum + Int(_mm256_madd_epi16(__m256i(a), __m256i(b))); }
  static Int byte_dot(Int a, Int b) { return Int(_mm256_maddubs_epi16(__m256i(a), __m256i(b))); }
  static Int magnitudes(Int bytes) { return Int(_mm256_abs_epi8(__m256i(bytes))); }
  static Int with_signs_of(Int bytes, Int signs) {
    return Int(_mm256_sign_epi8(__m256i(bytes), __m256i(signs)));
  }
};

}  // namespace inferlab::kernels::simd
