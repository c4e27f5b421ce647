#pragma once

#include "kernels/formats/block_codec.h"

namespace inferlab::kernels {

// Four-bit floats (E2M1) that share a power of two. The levels are doubled to make them whole, and the
// power is halved.
struct MXFP4 : BlockCodec<MXFP4> {
  static constexpr std::string_view kName = "mxfp4";
  static constexpr uint32_t kGgufType = 39;
  static constexpr uint32_t kGgufFileType = 38;
  static constexpr size_t kValues = 32;
  static constexpr Coding kCoding{.bits = 4, .zero = 0, .group = 32};
  static constexpr std::array<int8_t, 16> kLevels{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  using Factor = Power;

  struct Block {
    Power d;
    FourBitCodes codes;
  };
  static_assert(sizeof(Block) == 17);
};

}  // namespace inferlab::kernels
