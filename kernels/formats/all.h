// The list of weight formats. Everything else that is per format is generated from it.
#pragma once

#include <tuple>

#include "kernels/formats/bf16.h"
#include "kernels/formats/f16.h"
#include "kernels/formats/f32.h"
#include "kernels/formats/iq4_nl.h"
#include "kernels/formats/iq4_xs.h"
#include "kernels/formats/mxfp4.h"
#include "kernels/formats/q2_k.h"
#include "kernels/formats/q3_k.h"
#include "kernels/formats/q4_0.h"
#include "kernels/formats/q4_1.h"
#include "kernels/formats/q4_k.h"
#include "kernels/formats/q5_0.h"
#include "kernels/formats/q5_1.h"
#include "kernels/formats/q5_k.h"
#include "kernels/formats/q6_k.h"
#include "kernels/formats/q8_0.h"
#include "kernels/formats/sfp.h"

namespace inferlab::kernels {

using AllFormats = std::tuple<F32, F16, BF16, SFP, Q8_0, Q5_0, Q5_1, Q4_0, Q4_1, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K,
                              IQ4_NL, IQ4_XS, MXFP4>;

// What a KV cache may hold.
using KvFormats = std::tuple<F16, BF16, F32, Q8_0>;

}  // namespace inferlab::kernels
