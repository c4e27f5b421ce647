// Products by OpenBLAS: rows of weights are decoded to f32, and it multiplies them on the calling thread.
#pragma once

#include <string_view>
#include <vector>

#include "kernels/dispatch/kernel.h"

namespace inferlab::kernels {

inline constexpr std::string_view kBlasLibrary = "openblas";

// None in a build without OpenBLAS.
std::vector<Kernel> blas_kernels();

// Must come before any of them runs. Returns the name of the CPU whose kernels OpenBLAS uses, and throws
// std::runtime_error when it cannot be loaded.
std::string_view load_blas();

}  // namespace inferlab::kernels
