// Instantiates every vector kernel for one ISA. The build compiles this file once per ISA, with its flags.
//
// The linker keeps one copy of each inline function, and might keep this file's for baseline code to call.
// So entry points are flattened, and a test checks that every symbol left here has the ISA in its name.
#include INFERLAB_SIMD_HEADER

#include "kernels/cpu/attention.h"
#include "kernels/cpu/int_tile.h"
#include "kernels/cpu/matmul.h"
#include "kernels/cpu/probes.h"
#include "kernels/dispatch/registry.h"
#include "kernels/formats/all.h"

namespace inferlab::kernels {
namespace {

using S = simd::INFERLAB_SIMD;

template <class F>
using Tile = std::conditional_t<Quantised<F>, cpu::IntTile<S, F>, cpu::FloatTile<S, F>>;

// Up to a few tiles of tokens, decoding the weights again for each costs less than unpacking them.
template <class F>
constexpr Kernel gemv() {
  return {.family = "gemv",
          .type = F::kName,
          .isa = S::kIsa,
          .entry = cpu::MatmulKernels<Tile<F>>::kGemv,
          .min_batch = 1,
          .max_batch = 4 * Tile<F>::kTokens};
}

constexpr auto kKernels = std::apply(
    []<class... F>(F...) {
      return std::array{
          gemv<F>()...,
          Kernel{"gemm", F::kName, S::kIsa, cpu::MatmulKernels<Tile<F>>::kGemm}...,
          Kernel{"attention", F16::kName, S::kIsa, cpu::AttentionKernel<S>::kEntry},
          Kernel{"rms_norm", F32::kName, S::kIsa, RmsNorm{cpu::rms_norm<S>}},
          Kernel{"rope", F32::kName, S::kIsa, Rope{cpu::rope<S>}},
          Kernel{"softmax", F32::kName, S::kIsa, Softmax{cpu::softmax<S>}},
          Kernel{"swiglu", F32::kName, S::kIsa, Swiglu{cpu::swiglu<S>}},
      };
    },
    AllFormats{});

}  // namespace

template <>
constinit const std::span<const Kernel> KernelsFor<S::kIsa>::table = kKernels;
template <>
constinit const Probes* const KernelsFor<S::kIsa>::probes = &cpu::ProbeKernels<S>::kProbes;

}  // namespace inferlab::kernels
