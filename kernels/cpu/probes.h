// Loops that do nothing but reach one of a core's limits.
#pragma once

#include "kernels/cpu/vector.h"
#include "kernels/dispatch/kernel.h"

namespace inferlab::kernels::cpu {

template <class S>
struct ProbeKernels {
  // Independent sums: enough to keep the units busy for an instruction's latency, and few enough for the
  // registers.
  static constexpr size_t kFloatChains = 12;
  static constexpr size_t kIntChains = 6;

  // Makes the compiler forget a vector's value, and compute it although nothing else uses it.
  static void opaque(auto& x) { asm volatile("" : "+v"(x)); }

  template <class Vector, size_t Chains>
  static void repeat(size_t steps, const auto& step) {
    std::array<Vector, Chains> sums{};
    Vector operand{};
    for (size_t i = 0; i < steps; ++i) {
      unroll<Chains>([&](auto chain) {
        opaque(operand);
        sums[chain] = step(sums[chain], operand);
      });
    }
    unroll<Chains>([&](auto chain) { opaque(sums[chain]); });
  }

  [[gnu::flatten]] static size_t float_products(size_t steps) {
    repeat<typename S::Float, kFloatChains>(steps, [](auto sum, auto x) { return S::fma(x, x, sum); });
    return 2 * steps * kFloatChains * S::kLanes;
  }

  // With the narrowest sums that the ISA has.
  [[gnu::flatten]] static size_t int_products(size_t steps) {
    repeat<typename S::Int, kIntChains>(
        steps, [](auto sum, auto x) { return S::template Dot<4, 0, 32>::add(sum, x, x); });
    return 2 * steps * kIntChains * sizeof(typename S::Int);
  }

  // Several streams keep more reads in flight than one does.
  [[gnu::flatten]] static void read(const std::byte* data, size_t bytes) {
    constexpr size_t kStreams = 4;
    constexpr size_t kLine = Probes::kReadStep / kStreams;
    const size_t stream = bytes / kStreams;
    for (size_t at = 0; at < stream; at += kLine) {
      unroll<kStreams>([&](auto s) {
        unroll<kLine / sizeof(typename S::Float)>([&](auto i) {
          typename S::Float x =
              S::load(reinterpret_cast<const float*>(data + s * stream + at) + i * S::kLanes);
          opaque(x);
        });
      });
    }
  }

  static constexpr Probes kProbes{float_products, int_products, read};
};

}  // namespace inferlab::kernels::cpu
