#pragma once

#include "kernels/formats/block_codec.h"
#include "kernels/formats/q4_0.h"

namespace inferlab::kernels {

// Sixteen groups of 16 three-bit codes, each with a signed six-bit scale.
struct Q3_K : BlockCodec<Q3_K> {
  static constexpr std::string_view kName = "q3_k";
  static constexpr uint32_t kGgufType = 11;
  static constexpr uint32_t kGgufFileType = 11;
  static constexpr size_t kValues = 256;
  static constexpr Coding kCoding{.bits = 3, .zero = 4, .group = 16, .scale_bits = 6, .scale_zero = 32};
  using Fallback = Q4_0;

  struct Block {
    Packed<256, Plane{1, 32, 2}, Plane{2, 32}> codes;
    Packed<16, Plane{4, 8}, Plane{2, 4, 4}> scales;
    Half d;
  };
  static_assert(sizeof(Block) == 110);
};

}  // namespace inferlab::kernels
