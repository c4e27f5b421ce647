#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace inferlab::kernels {

struct F32 {
  static constexpr std::string_view kName = "f32";
  static constexpr uint32_t kGgufType = 0;
  static constexpr uint32_t kGgufFileType = 0;
  static constexpr size_t kValues = 1;

  using Block = float;

  static void encode(const float* x, Block& block) { block = *x; }
  static void decode(const Block& block, float* x) { *x = block; }
};

}  // namespace inferlab::kernels
