#pragma once

#include "kernels/formats/block_codec.h"

namespace inferlab::kernels {

// Five-bit codes with one scale.
struct Q5_0 : BlockCodec<Q5_0> {
  static constexpr std::string_view kName = "q5_0";
  static constexpr uint32_t kGgufType = 6;
  static constexpr uint32_t kGgufFileType = 8;
  static constexpr size_t kValues = 32;
  static constexpr Coding kCoding{.bits = 5, .zero = 16, .group = 32};

  struct Block {
    Half d;
    FiveBitCodes codes;
  };
  static_assert(sizeof(Block) == 22);
};

}  // namespace inferlab::kernels
