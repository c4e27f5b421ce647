// The list of weight formats. Everything else that is per format is generated from it.
#pragma once

#include <tuple>

#include "kernels/formats/bf16.h"
#include "kernels/formats/f16.h"
#include "kernels/formats/f32.h"
#include "kernels/formats/q4_0.h"
#include "kernels/formats/q4_k.h"
#include "kernels/formats/q5_0.h"
#include "kernels/formats/q6_k.h"
#include "kernels/formats/q8_0.h"

namespace inferlab::kernels {

using AllFormats = std::tuple<F32, F16, BF16, Q8_0, Q5_0, Q4_0, Q4_K, Q6_K>;

}  // namespace inferlab::kernels
