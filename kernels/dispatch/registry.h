// Every kernel in this build. Dispatch, the tests and the benchmarks all read this one list.
#pragma once

#include <span>
#include <string>

#include "kernels/dispatch/kernel.h"

namespace inferlab::kernels {

// By task, and then in order of preference.
std::span<const Kernel> registry();

// For example "gemm.q4_k.avx2", or "gemm.q4_k.f32.avx2" for a kernel whose activations must be asked for.
// Stored results refer to these names, so retuning keeps them.
std::string name(const Kernel& kernel);
std::string_view name(Op op);
std::string_view name(Activations activations);

bool is_built(Isa isa);
// The newest that the features allow and this build has.
Isa best_isa(const Features& features);

// Of the newest ISA that this host and this build share. Null if that is scalar.
const Probes* best_probes();

// Defined once per ISA, in a source file compiled for it. Constant data, so reading it runs none of that
// code.
template <Isa>
struct KernelsFor {
  static const std::span<const Kernel> table;
  static const Probes* const probes;
};

}  // namespace inferlab::kernels
