#pragma once

#include "kernels/formats/block_codec.h"

namespace inferlab::kernels {

// Four-bit codes with one scale.
struct Q4_0 : BlockCodec<Q4_0> {
  static constexpr std::string_view kName = "q4_0";
  static constexpr uint32_t kGgufType = 2;
  static constexpr uint32_t kGgufFileType = 2;
  static constexpr size_t kValues = 32;
  static constexpr Coding kCoding{.bits = 4, .zero = 8, .group = 32};

  struct Block {
    Half d;
    FourBitCodes codes;
  };
  static_assert(sizeof(Block) == 18);
};

}  // namespace inferlab::kernels
