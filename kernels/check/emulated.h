#pragma once

#include <span>

#include "kernels/dispatch/kernel.h"

namespace inferlab::kernels {

// The kernels of AVX-512 with all its extensions, with loops in place of its instructions. For tests on hosts
// that lack it.
std::span<const Kernel> emulated_avx512_kernels();

}  // namespace inferlab::kernels
