#pragma once

#include "kernels/formats/block_codec.h"
#include "kernels/formats/q4_0.h"

namespace inferlab::kernels {

// Sixteen groups of 16 two-bit codes, each with a four-bit scale and minimum.
struct Q2_K : BlockCodec<Q2_K> {
  static constexpr std::string_view kName = "q2_k";
  static constexpr uint32_t kGgufType = 10;
  static constexpr uint32_t kGgufFileType = 10;
  static constexpr size_t kValues = 256;
  static constexpr Coding kCoding{.bits = 2, .zero = 0, .group = 16, .scale_bits = 4, .mins = true};
  using Fallback = Q4_0;

  struct Block {
    Packed<32, Plane{4, 16}> scales;
    Packed<256, Plane{2, 32}> codes;
    Half d;
    Half dmin;
  };
  static_assert(sizeof(Block) == 84);
};

}  // namespace inferlab::kernels
