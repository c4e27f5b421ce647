#include "kernels/check/emulated.h"

#include "kernels/cpu/kernel_table.h"
#include "kernels/simd/dots.h"

namespace inferlab::kernels {
namespace {

struct Emulated : simd::Portable<16> {
  static constexpr Isa kIsa = Isa::avx512bf16;
  static constexpr size_t kFloatTokens = 8;
  static constexpr size_t kIntTokens = 6;
  static constexpr bool kCrossesFloats = true;

  template <int Bits, int Zero, size_t Group>
  using Dot = std::conditional_t<Bits == 4, simd::RoomyDot<Emulated, 4>, simd::WordDot<Emulated, false>>;

  [[gnu::noinline]] static Int byte_dot_onto(Int sum, Int unsigned_bytes, Int signed_bytes) {
    for (size_t i = 0; i < 4 * kLanes; ++i) {
      sum[i / 4] += Bytes(unsigned_bytes)[i] * static_cast<int8_t>(Bytes(signed_bytes)[i]);
    }
    return sum;
  }
  template <size_t Word>
  static Int quad_dot(Int sum, Int codes, const int8_t* activations) {
    return byte_dot_onto(sum, codes, splat_word(activations + 4 * Word));
  }

  [[gnu::noinline]] static Bytes look_up_128(const std::array<uint8_t, 128>& table, Bytes indices) {
    for (size_t i = 0; i < sizeof indices; ++i) indices[i] = table[indices[i] % 128];
    return indices;
  }

  [[gnu::noinline]] static Float bf16_dot(Float sum, Int a, Int b) {
    return sum + Float(a & ~0xffff) * Float(b & ~0xffff) + Float(a << 16) * Float(b << 16);
  }
};

constexpr cpu::KernelTable<Emulated> kTable;

}  // namespace

std::span<const Kernel> emulated_avx512_kernels() { return kTable.kernels(); }

}  // namespace inferlab::kernels
