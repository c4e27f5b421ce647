#pragma once

#include <algorithm>
#include <limits>
#include <string_view>

#include "kernels/formats/coding.h"
#include "kernels/formats/fit.h"
#include "kernels/formats/q5_0.h"

namespace inferlab::kernels {

// Eight groups of 32 four-bit codes, each with a six-bit scale and minimum.
struct Q4_K {
  static constexpr std::string_view kName = "q4_k";
  static constexpr uint32_t kGgufType = 12;
  static constexpr uint32_t kGgufFileType = 14;
  static constexpr size_t kValues = 256;
  static constexpr Coding kCoding{.bits = 4, .zero = 0, .group = 32, .scale_bits = 6, .mins = true};
  using Fallback = Q5_0;

  struct Block {
    Half d;
    Half dmin;
    // Bytes 0-3: scales 0-3. Bytes 4-7: mins 0-3. Bytes 8-11: the low nibbles of scales and mins 4-7,
    // whose top two bits sit above the six-bit values of bytes 0-7.
    std::array<uint8_t, 12> scales;
    std::array<uint8_t, 128> nibbles;  // 32 bytes hold an even group below the next odd one
  };
  static_assert(sizeof(Block) == 144);

  static int scale(const Block& b, size_t g) {
    return g < 4 ? b.scales[g] & 63 : (b.scales[g + 4] & 15) | (b.scales[g - 4] >> 6) << 4;
  }
  static int min(const Block& b, size_t g) {
    return g < 4 ? b.scales[g + 4] & 63 : b.scales[g + 4] >> 4 | (b.scales[g] >> 6) << 4;
  }

  static void encode(const float* x, Block& block) {
    std::array<float, 8> scales{};
    std::array<float, 8> mins{};
    for (size_t g = 0; g < 8; ++g) {
      const ScaleAndMin fit = fit_scale_and_min({x + 32 * g, 32}, 15);
      scales[g] = fit.scale;
      mins[g] = fit.min;
    }
    block = {to_half(std::ranges::max(scales) / 63), to_half(std::ranges::max(mins) / 63), {}, {}};
    const float d = to_float(block.d);
    const float dmin = to_float(block.dmin);
    std::array<uint8_t, 8> s{};
    std::array<uint8_t, 8> m{};
    round_to_codes(scales, d, -d / 2, 62, s.data());
    round_to_codes(mins, dmin, -dmin / 2, 62, m.data());
    for (size_t g = 0; g < 8; ++g) {
      // Both were rounded down. The best of the four neighbouring pairs often is not the nearest.
      const std::span group(x + 32 * g, 32);
      const auto grid = [&](int up) {
        return ScaleAndMin{d * static_cast<float>(s[g] + (up & 1)),
                           dmin * static_cast<float>(m[g] + (up >> 1))};
      };
      std::array<float, 4> errors{};
      for (int up = 0; up < 4; ++up) errors[up] = rounding_error(group, grid(up), 15);
      const auto up = static_cast<int>(std::ranges::min_element(errors) - errors.begin());
      std::array<uint8_t, 32> codes{};
      round_to_codes(group, grid(up).scale, grid(up).min, 15, codes.data());
      for (size_t i = 0; i < 32; ++i) block.nibbles[g / 2 * 32 + i] |= codes[i] << (g % 2 * 4);
      s[g] += up & 1;
      m[g] += up >> 1;
    }
    for (size_t g = 0; g < 4; ++g) {
      block.scales[g] = s[g] | (s[g + 4] >> 4) << 6;
      block.scales[g + 4] = m[g] | (m[g + 4] >> 4) << 6;
      block.scales[g + 8] = (s[g + 4] & 15) | (m[g + 4] & 15) << 4;
    }
  }

  static void decode(const Block& block, float* x) {
#pragma GCC unroll 16
    for (size_t g = 0; g < 8; ++g) {
      const float step = to_float(block.d) * static_cast<float>(scale(block, g));
      const float offset = to_float(block.dmin) * static_cast<float>(min(block, g));
      for (size_t i = 0; i < 32; ++i) {
        const int code = (block.nibbles[g / 2 * 32 + i] >> (g % 2 * 4)) & 15;
        x[32 * g + i] = step * static_cast<float>(code) - offset;
      }
    }
  }

  static void split(const Block& block, Fields<kValues>& out) {
    out.d = block.d;
    out.dmin = block.dmin;
    for (size_t g = 0; g < 8; ++g) {
      out.scales[g] = scale(block, g);
      out.scales[8 + g] = min(block, g);
    }
    for (size_t pair = 0; pair < 4; ++pair) {
      for (size_t i = 0; i < 32; ++i) {
        out.codes[64 * pair + i] = block.nibbles[32 * pair + i] & 15;
        out.codes[64 * pair + 32 + i] = block.nibbles[32 * pair + i] >> 4;
      }
    }
  }
};

}  // namespace inferlab::kernels
