#pragma once

#include "kernels/formats/block_codec.h"
#include "kernels/formats/q5_0.h"

namespace inferlab::kernels {

// Eight groups of 32 four-bit codes, each with a six-bit scale and minimum.
struct Q4_K : BlockCodec<Q4_K> {
  static constexpr std::string_view kName = "q4_k";
  static constexpr uint32_t kGgufType = 12;
  static constexpr uint32_t kGgufFileType = 14;
  static constexpr size_t kValues = 256;
  static constexpr Coding kCoding{.bits = 4, .zero = 0, .group = 32, .scale_bits = 6, .mins = true};
  using Fallback = Q5_0;

  struct Block {
    Half d;
    Half dmin;
    ScalesAndMins scales;
    Packed<256, Plane{4, 32}> codes;
  };
  static_assert(sizeof(Block) == 144);
};

}  // namespace inferlab::kernels
