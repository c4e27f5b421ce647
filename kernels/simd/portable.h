// What every ISA's traits offer, written with compiler vectors alone. An ISA derives from this and hides
// what it has a better instruction for. Arithmetic, shifts and masks are written as operators.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "kernels/dispatch/isa.h"
#include "kernels/formats/half.h"

namespace inferlab::kernels::simd {

template <class Element, size_t Count>
struct VectorOf {
  // NOLINTNEXTLINE(modernize-use-using): g++ drops the attribute from a dependent alias
  typedef Element Type __attribute__((vector_size(Count * sizeof(Element))));
};
template <class Element, size_t Count>
using Vector = VectorOf<Element, Count>::Type;

// The kernels that an ISA registers. An extension leaves those that it would not improve to the ISAs below.
enum class Serves : uint8_t { everything, int8, crossed, sfp, bf16 };

using ByteTable = std::array<uint8_t, 16>;

template <size_t Lanes>
struct Portable {
  static constexpr size_t kLanes = Lanes;  // of 32 bits
  static constexpr Serves kServes = Serves::everything;
  static constexpr bool kCrossesFloats = false;
  // Up to this many tiles of tokens, decoding the weights again for each costs less than unpacking them.
  static constexpr size_t kStreamedTiles = 4;

  using Float = Vector<float, Lanes>;
  using Int = Vector<int32_t, Lanes>;
  using Shorts = Vector<uint16_t, 2 * Lanes>;
  using Bytes = Vector<uint8_t, 4 * Lanes>;

  // x, but the compiler must hold it in a register here, and forget how it was made.
  static auto pin(auto x) { return x; }

  static Float splat(float x) { return x - Float{}; }
  // The four bytes at p, in every lane.
  static Int splat_word(const void* p) { return read<int32_t>(p) + Int{}; }

  static Float load(const float* p) { return read<Float>(p); }
  static Int load(const uint32_t* p) { return read<Int>(p); }
  static Int load(const uint16_t* p) {
    return __builtin_convertvector(read<Vector<uint16_t, Lanes>>(p), Int);
  }
  static Int load(const int8_t* p) { return __builtin_convertvector(read<Vector<int8_t, Lanes>>(p), Int); }
  static Float load(const Half* p) { return from_halves(load(&p->bits) << 16 >> 3); }

  static void store(float* p, Float x) { write(p, x); }
  static void store(uint32_t* p, Int x) { write(p, x); }
  static void store(uint16_t* p, Int x) { write(p, __builtin_convertvector(x, Vector<uint16_t, Lanes>)); }
  static void store(Half* p, Float x) {
    for (size_t i = 0; i < Lanes; ++i) p[i] = to_half(x[i]);
  }
  // Two vectors whose values fit bytes.
  static void store(int8_t* p, Int a, Int b) {
    write(p, __builtin_convertvector(a, Vector<int8_t, Lanes>));
    write(p + Lanes, __builtin_convertvector(b, Vector<int8_t, Lanes>));
  }

  static Float fma(Float a, Float b, Float c) { return a * b + c; }
  // Both give NaN if b is NaN.
  static Float max(Float a, Float b) { return a > b ? a : b; }
  static Float min(Float a, Float b) { return a < b ? a : b; }
  static Bytes least(Bytes a, Bytes b) { return a < b ? a : b; }
  static Float to_float(Int x) { return __builtin_convertvector(x, Float); }
  // To nearest, ties to even, for magnitudes below 2^22.
  static Int round(Float x) { return Int(x + 0x1.8p23F) - std::bit_cast<int32_t>(0x1.8p23F); }

  // Lane i of the result is lane (i & Keep) ^ Flip.
  template <size_t Keep, size_t Flip>
  static Float permute(Float x) {
    return [x]<size_t... I>(std::index_sequence<I...>) {
      return Float{x[(I & Keep) ^ Flip]...};
    }(std::make_index_sequence<Lanes>{});
  }

  // Bytes Low and High of each lane, as its two 16-bit halves. Byte -1 is zero.
  template <int Low, int High>
  static Int byte_pair(Int x) {
    if constexpr (High < 0) return x >> 8 * Low & 255;
    return (x >> 8 * Low & 255) | (x >> 8 * (High & 3) & 255) << 16;
  }

  // table[i] for each byte i, which is below 16.
  static Int look_up(const ByteTable& table, Int indices) {
    auto bytes = Bytes(indices);
    for (size_t i = 0; i < sizeof bytes; ++i) bytes[i] = table[bytes[i]];
    return Int(bytes);
  }

  // 16-bit values from the first or the second eight of every 16 bytes.
  template <size_t Second>
  static Int interleave(Bytes low, Bytes high) {
    Shorts out{};
    for (size_t i = 0; i < 2 * Lanes; ++i) {
      const size_t from = i / 8 * 16 + 8 * Second + i % 8;
      out[i] = low[from] | high[from] << 8;
    }
    return Int(out);
  }

  // sum + a.low * b.low + a.high * b.high, over the signed 16-bit halves of each lane.
  static Int pair_dot(Int sum, Int a, Int b) {
    return sum + (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
  }

 protected:
  template <class Value>
  static Value read(const void* p) {
    Value x;
    std::memcpy(&x, p, sizeof x);
    return x;
  }
  static void write(void* p, auto x) { std::memcpy(p, &x, sizeof x); }

  // From halves whose fractions are in place, below four copies of the sign. No step meets a subnormal float,
  // which is slow on the CPUs that need this.
  static Float from_halves(Int h) {
    const Float normal = Float((h & INT32_MAX) | 0x70000000) * 0x1p-112F;  // infinities and NaNs stay so
    return Float(Int(min(normal + normal - 0x1p-14F, normal)) | (h & INT32_MIN));  // the first, if subnormal
  }
};

// The control of a byte shuffle within 16 bytes that does byte_pair.
template <class Int, int Low, int High>
Int byte_pair_control() {
  constexpr auto kFirst = static_cast<int32_t>(0x80008000U | Low | (High < 0 ? 0x80 : High) << 16);
  return []<size_t... I>(std::index_sequence<I...>) {
    return Int{(kFirst + static_cast<int32_t>(I % 4) * 0x00040004)...};
  }(std::make_index_sequence<sizeof(Int) / 4>{});
}

}  // namespace inferlab::kernels::simd
