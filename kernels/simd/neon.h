// Vector traits for the NEON that every aarch64 CPU has.
#pragma once

#include <arm_neon.h>

#include "kernels/simd/dots.h"
#include "kernels/simd/portable.h"

namespace inferlab::kernels::simd {

struct neon : Portable<4> {
  static constexpr Isa kIsa = Isa::neon;
  static constexpr size_t kFloatTokens = 8;
  static constexpr size_t kIntTokens = 4;

  // Both sides of a product are signed, which shorter codes are as they stand.
  template <int Bits, int Zero, size_t Group>
  using Dot = WordDot<neon, Bits == 8>;
  using Portable::load;
  using Portable::store;

  static auto pin(auto x) {
    asm volatile("" : "+w"(x));
    return x;
  }

  static Int load(const uint16_t* p) { return Int(vmovl_u16(vld1_u16(p))); }
  static Int load(const int8_t* p) {
    return Int(vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(read<int32_t>(p)))))));
  }
  static Float load(const Half* p) { return Float(vcvt_f32_f16(read<float16x4_t>(p))); }
  static void store(Half* p, Float x) { write(p, vcvt_f16_f32(float32x4_t(x))); }
  static void store(int8_t* p, Int a, Int b) {
    vst1_s8(p, vmovn_s16(vuzp1q_s16(int16x8_t(a), int16x8_t(b))));
  }

  static Float fma(Float a, Float b, Float c) {
    return Float(vfmaq_f32(float32x4_t(c), float32x4_t(a), float32x4_t(b)));
  }
  static Float max(Float a, Float b) { return Float(vmaxq_f32(float32x4_t(a), float32x4_t(b))); }
  static Float min(Float a, Float b) { return Float(vminq_f32(float32x4_t(a), float32x4_t(b))); }
  static Bytes least(Bytes a, Bytes b) { return Bytes(vminq_u8(uint8x16_t(a), uint8x16_t(b))); }
  static Int round(Float x) { return Int(vcvtnq_s32_f32(float32x4_t(x))); }

  template <int Low, int High>
  static Int byte_pair(Int x) {
    return Int(vqtbl1q_u8(uint8x16_t(x), uint8x16_t(byte_pair_control<Int, Low, High>())));
  }
  static Int look_up(const ByteTable& table, Int indices) {
    return Int(vqtbl1q_u8(vld1q_u8(table.data()), uint8x16_t(indices)));
  }
  template <size_t Second>
  static Int interleave(Bytes low, Bytes high) {
    return Int(Second ? vzip2q_u8(uint8x16_t(low), uint8x16_t(high))
                      : vzip1q_u8(uint8x16_t(low), uint8x16_t(high)));
  }

  static Int pair_dot(Int sum, Int a, Int b) {
    const auto x = int16x8_t(a);
    const auto y = int16x8_t(b);
    return sum + Int(vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y)));
  }

  // Adds to each lane the product of its four bytes with word Word of the activations.
  template <size_t Word>
  static Int quad_dot(Int sum, Int codes, const int8_t* activations) {
    static_assert(2 * 128 * 127 <= INT16_MAX, "two products would overflow 16 bits");
    const auto x = int8x16_t(codes);
    const auto y = int8x16_t(splat_word(activations + 4 * Word));
    const int16x8_t pairs = vpaddq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(y)), vmull_high_s8(x, y));
    return Int(vpadalq_s16(int32x4_t(sum), pairs));
  }
};

}  // namespace inferlab::kernels::simd
