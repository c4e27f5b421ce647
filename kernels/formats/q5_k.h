#pragma once

#include "kernels/formats/block_codec.h"
#include "kernels/formats/q5_1.h"

namespace inferlab::kernels {

// Eight groups of 32 five-bit codes, each with a six-bit scale and minimum.
struct Q5_K : BlockCodec<Q5_K> {
  static constexpr std::string_view kName = "q5_k";
  static constexpr uint32_t kGgufType = 13;
  static constexpr uint32_t kGgufFileType = 16;
  static constexpr size_t kValues = 256;
  static constexpr Coding kCoding{.bits = 5, .zero = 0, .group = 32, .scale_bits = 6, .mins = true};
  using Fallback = Q5_1;

  struct Block {
    Half d;
    Half dmin;
    ScalesAndMins scales;
    Packed<256, Plane{1, 32, 4}, Plane{4, 32}> codes;
  };
  static_assert(sizeof(Block) == 176);
};

}  // namespace inferlab::kernels
