// SYCL's prelude, and the kernels behind it. A team is a sub-group.
#pragma once

#include <sycl/sycl.hpp>

#include "kernels/device/launch.h"

#undef DEVICE
#define DEVICE [[gnu::always_inline]] inline
#define SHARED
#define UNROLL _Pragma("unroll")
#define EMULATE_BYTES

namespace inferlab::kernels::device {

using sycl::cos, sycl::exp, sycl::fabs, sycl::fmax, sycl::log, sycl::rint, sycl::sin, sycl::sqrt, sycl::tanh;

struct Item {
  uint group, index;
  float* shared;
  sycl::nd_item<1> own;
};

DEVICE float bits_to_float(uint bits) { return sycl::bit_cast<float>(bits); }
DEVICE uint float_to_bits(float x) { return sycl::bit_cast<uint>(x); }
DEVICE float from_half(ushort bits) { return sycl::bit_cast<sycl::half>(bits); }
DEVICE uint to_half(float x) { return sycl::bit_cast<ushort>(sycl::half(x)); }

DEVICE void meet(Item item) { sycl::group_barrier(item.own.get_group()); }

DEVICE float team_total(Item item, float x, bool largest) {
  return largest ? sycl::reduce_over_group(item.own.get_sub_group(), x, sycl::maximum<float>())
                 : sycl::reduce_over_group(item.own.get_sub_group(), x, sycl::plus<float>());
}

#include "kernels/device/source/all.h"

}  // namespace inferlab::kernels::device
