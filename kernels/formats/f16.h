#pragma once

#include <cstddef>
#include <string_view>

#include "kernels/formats/half.h"

namespace inferlab::kernels {

struct F16 {
  static constexpr std::string_view kName = "f16";
  static constexpr uint32_t kGgufType = 1;
  static constexpr uint32_t kGgufFileType = 1;
  static constexpr size_t kValues = 1;

  using Block = Half;

  static void encode(const float* x, Block& block) { block = to_half(*x); }
  static void decode(const Block& block, float* x) { *x = to_float(block); }
};

}  // namespace inferlab::kernels
