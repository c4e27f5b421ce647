// The kernels that dispatch chooses among on a device. Their entries only name the operation.
#pragma once

#include <vector>

#include "kernels/dispatch/kernel.h"

namespace inferlab::kernels::device {

// The families of products.
inline constexpr std::string_view kMmvq = "mmvq";
inline constexpr std::string_view kDmmv = "dmmv";
inline constexpr std::string_view kDequantGemm = "dequant_gemm";
inline constexpr std::array kRoutes{kMmvq, kDmmv, kDequantGemm};

// By task, and then in order of preference. `driver` must outlive them.
std::vector<Kernel> kernels_of(std::string_view driver);

}  // namespace inferlab::kernels::device
