#pragma once

#include "kernels/formats/block_codec.h"

namespace inferlab::kernels {

// Four-bit codes with one scale and one offset.
struct Q4_1 : BlockCodec<Q4_1> {
  static constexpr std::string_view kName = "q4_1";
  static constexpr uint32_t kGgufType = 3;
  static constexpr uint32_t kGgufFileType = 3;
  static constexpr size_t kValues = 32;
  static constexpr Coding kCoding{.bits = 4, .zero = 0, .group = 32, .mins = true};

  struct Block {
    Half d;
    Half m;
    FourBitCodes codes;
  };
  static_assert(sizeof(Block) == 20);
};

}  // namespace inferlab::kernels
