// The view of a quantised format that the vector kernels work from. A format that states its Coding and
// splits a block into Fields gets packing, matrix-vector and matrix-matrix kernels on every ISA.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "kernels/formats/half.h"

namespace inferlab::kernels {

// weight[i] = d * scale[g] * (code[i] - zero) - dmin * min[g], where g = i / group.
struct Coding {
  int bits;            // of a code
  int zero;            // the code that stands for 0
  size_t group;        // weights that share a scale: 16 or 32
  int scale_bits = 0;  // of scale and min. 0: there are none. 8: signed. Otherwise unsigned.
  bool mins = false;
};

template <size_t Values>
struct Fields {
  std::array<uint8_t, Values> codes;
  std::array<uint8_t, Values / 16> scales;  // one per group, then the mins
  Half d;
  Half dmin;
};

template <class F>
concept Quantised = requires { F::kCoding; };

}  // namespace inferlab::kernels
