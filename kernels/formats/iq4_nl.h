#pragma once

#include "kernels/formats/block_codec.h"

namespace inferlab::kernels {

// Four-bit codes for levels that lie closer together near zero, with one scale.
struct IQ4_NL : BlockCodec<IQ4_NL> {
  static constexpr std::string_view kName = "iq4_nl";
  static constexpr uint32_t kGgufType = 20;
  static constexpr uint32_t kGgufFileType = 25;
  static constexpr size_t kValues = 32;
  static constexpr Coding kCoding{.bits = 4, .zero = 0, .group = 32};
  static constexpr std::array<int8_t, 16> kLevels{-127, -104, -83, -65, -49, -35, -22, -10,
                                                  1,    13,   25,  38,  53,  69,  89,  113};

  struct Block {
    Half d;
    FourBitCodes codes;
  };
  static_assert(sizeof(Block) == 18);
};

}  // namespace inferlab::kernels
