#pragma once

#include "kernels/formats/block_codec.h"
#include "kernels/formats/iq4_nl.h"

namespace inferlab::kernels {

// Eight groups of 32 codes for IQ4_NL's levels, each with a signed six-bit scale.
struct IQ4_XS : BlockCodec<IQ4_XS> {
  static constexpr std::string_view kName = "iq4_xs";
  static constexpr uint32_t kGgufType = 23;
  static constexpr uint32_t kGgufFileType = 30;
  static constexpr size_t kValues = 256;
  static constexpr Coding kCoding{.bits = 4, .zero = 0, .group = 32, .scale_bits = 6, .scale_zero = 32};
  static constexpr std::array<int8_t, 16> kLevels = IQ4_NL::kLevels;
  using Fallback = IQ4_NL;

  struct Block {
    Half d;
    Packed<8, Plane{2, 1, 4}, Plane{4, 1}> scales;
    Packed<256, Plane{4, 16}> codes;
  };
  static_assert(sizeof(Block) == 136);
};

}  // namespace inferlab::kernels
