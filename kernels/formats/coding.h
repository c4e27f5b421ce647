// The view of a quantised format that the vector kernels work from. A format that states its Coding and
// splits a block into Fields gets packing, matrix-vector and matrix-matrix kernels on every ISA.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/formats/half.h"

namespace inferlab::kernels {

// weight[i] = d * (scale[g] - scale_zero) * (code[i] - zero) - dmin * min[g], where g = i / group.
// A format with a table, F::kLevels, has kLevels[code[i]] for (code[i] - zero).
struct Coding {
  int bits;            // of a code
  int zero;            // the code that stands for 0
  size_t group;        // weights that share a scale: 16 or 32
  int scale_bits = 0;  // of scale and min, which are unsigned. 0: there are none, and both count as 1.
  int scale_zero = 0;
  bool mins = false;
};

// 2 to the power of (biased - 128).
struct Power {
  uint8_t biased;
};

// Factor is Half or Power: the type of the block's own d.
template <size_t Values, class Factor = Half>
struct Fields {
  std::array<uint8_t, Values> codes;
  std::array<uint8_t, Values / 8> scales;  // one per group, then the mins
  Factor d;
  Factor dmin;
};

template <class F>
concept Quantised = requires { F::kCoding; };

}  // namespace inferlab::kernels
