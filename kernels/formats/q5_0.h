#pragma once

#include <cstring>
#include <string_view>

#include "kernels/formats/coding.h"
#include "kernels/formats/fit.h"

namespace inferlab::kernels {

struct Q5_0 {
  static constexpr std::string_view kName = "q5_0";
  static constexpr uint32_t kGgufType = 6;
  static constexpr uint32_t kGgufFileType = 8;
  static constexpr size_t kValues = 32;
  static constexpr Coding kCoding{.bits = 5, .zero = 16, .group = 32};

  struct Block {
    Half d;
    std::array<uint8_t, 4> fifth_bits;  // bit i belongs to code i
    std::array<uint8_t, 16> nibbles;    // code i below code i + 16
  };
  static_assert(sizeof(Block) == 22);

  static void encode(const float* x, Block& block) {
    std::array<uint8_t, kValues> codes{};
    block = {to_half(encode_by_extreme({x, kValues}, kCoding.zero, codes.data())), {}, {}};
    for (size_t i = 0; i < kValues; ++i) {
      block.nibbles[i % 16] |= (codes[i] & 15) << (i / 16 * 4);
      block.fifth_bits[i / 8] |= (codes[i] >> 4) << (i % 8);
    }
  }

  static void decode(const Block& block, float* x) {
    const float d = to_float(block.d);
#pragma GCC unroll 32
    for (size_t i = 0; i < kValues; ++i) {
      const int low = (block.nibbles[i % 16] >> (i / 16 * 4)) & 15;
      const int high = (block.fifth_bits[i / 8] >> (i % 8)) & 1;
      x[i] = d * static_cast<float>(low + 16 * high - 16);
    }
  }

  static void split(const Block& block, Fields<kValues>& out) {
    out.d = block.d;
    std::array<uint64_t, 4> eights{};
    std::memcpy(eights.data(), block.nibbles.data(), 16);
    for (size_t i = 4; i-- > 0;) {
      constexpr uint64_t kEachByte = 0x0101010101010101;
      // Byte j keeps bit j alone; adding 127 carries any such bit to the top of its byte.
      const uint64_t spread = (block.fifth_bits[i] * kEachByte & 0x8040201008040201) + 127 * kEachByte;
      eights[i] = (eights[i % 2] >> (i / 2 * 4) & 15 * kEachByte) | (spread >> 3 & 16 * kEachByte);
    }
    std::memcpy(out.codes.data(), eights.data(), kValues);
  }
};

}  // namespace inferlab::kernels
