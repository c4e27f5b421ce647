// Instantiates the vector kernels for one ISA. The build compiles this file once per ISA, with its flags.
//
// The linker keeps one copy of each inline function, and might keep this file's for baseline code to call.
// So entry points are flattened, and a test checks that every symbol left here has the ISA in its name.
#include INFERLAB_SIMD_HEADER

#include "kernels/cpu/kernel_table.h"
#include "kernels/cpu/probes.h"
#include "kernels/dispatch/registry.h"

namespace inferlab::kernels {
namespace {

using S = simd::INFERLAB_SIMD;

constexpr cpu::KernelTable<S> kTable;

}  // namespace

template <>
constinit const std::span<const Kernel> KernelsFor<S::kIsa>::table = kTable.kernels();
template <>
constinit const Probes* const KernelsFor<S::kIsa>::probes = &cpu::ProbeKernels<S>::kProbes;

}  // namespace inferlab::kernels
