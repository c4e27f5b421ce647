#pragma once

#include "kernels/formats/block_codec.h"

namespace inferlab::kernels {

// Eight-bit codes with one scale.
struct Q8_0 : BlockCodec<Q8_0> {
  static constexpr std::string_view kName = "q8_0";
  static constexpr uint32_t kGgufType = 8;
  static constexpr uint32_t kGgufFileType = 7;
  static constexpr size_t kValues = 32;
  static constexpr Coding kCoding{.bits = 8, .zero = 128, .group = 32};

  struct Block {
    Half d;
    SignedBytes<32> codes;
  };
  static_assert(sizeof(Block) == 34);
};

}  // namespace inferlab::kernels
