#pragma once

#include "kernels/formats/block_codec.h"

namespace inferlab::kernels {

// Five-bit codes with one scale and one offset.
struct Q5_1 : BlockCodec<Q5_1> {
  static constexpr std::string_view kName = "q5_1";
  static constexpr uint32_t kGgufType = 7;
  static constexpr uint32_t kGgufFileType = 9;
  static constexpr size_t kValues = 32;
  static constexpr Coding kCoding{.bits = 5, .zero = 0, .group = 32, .mins = true};

  struct Block {
    Half d;
    Half m;
    FiveBitCodes codes;
  };
  static_assert(sizeof(Block) == 24);
};

}  // namespace inferlab::kernels
