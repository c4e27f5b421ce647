#pragma once

#include "kernels/formats/block_codec.h"
#include "kernels/formats/q8_0.h"

namespace inferlab::kernels {

// Sixteen groups of 16 six-bit codes, each with a signed eight-bit scale.
struct Q6_K : BlockCodec<Q6_K> {
  static constexpr std::string_view kName = "q6_k";
  static constexpr uint32_t kGgufType = 14;
  static constexpr uint32_t kGgufFileType = 18;
  static constexpr size_t kValues = 256;
  static constexpr Coding kCoding{.bits = 6, .zero = 32, .group = 16, .scale_bits = 8, .scale_zero = 128};
  using Fallback = Q8_0;

  struct Block {
    Packed<256, Plane{4, 64}, Plane{2, 32, 4}> codes;
    SignedBytes<16> scales;
    Half d;
  };
  static_assert(sizeof(Block) == 210);
};

}  // namespace inferlab::kernels
