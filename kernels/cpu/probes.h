// Loops that do nothing but reach one of a core's limits.
#pragma once

#include "kernels/cpu/vector.h"
#include "kernels/dispatch/kernel.h"

namespace inferlab::kernels::cpu {

template <class S>
struct ProbeKernels {
  // Independent sums: enough to keep the units busy for an instruction's latency, and few enough for the
  // registers.
  static constexpr size_t kChains = 12;

  template <class Traits, class Vector>
  static void repeat(size_t steps, const auto& step) {
    std::array<Vector, kChains> sums{};
    Vector operand{};
    for (size_t i = 0; i < steps; ++i) {
      unroll<kChains>([&](auto chain) {
        operand = Traits::pin(operand);
        sums[chain] = step(sums[chain], operand);
      });
    }
    unroll<kChains>([&](auto chain) { Traits::pin(sums[chain]); });
  }

  [[gnu::flatten]] static size_t float_products(size_t steps) {
    repeat<S, typename S::Float>(steps, [](auto sum, auto x) { return S::fma(x, x, sum); });
    return 2 * steps * kChains * S::kLanes;
  }

  [[gnu::flatten]] static size_t bf16_products(size_t steps) {
    if constexpr (requires { &S::bf16_dot; }) {
      using Int = S::Int;
      repeat<S, typename S::Float>(steps, [](auto sum, auto x) { return S::bf16_dot(sum, Int(x), Int(x)); });
      return 4 * steps * kChains * S::kLanes;
    }
    return float_products(steps);
  }

  // With the narrowest sums that the ISA has.
  [[gnu::flatten]] static size_t int_products(size_t steps) {
    using Ints = IntTraits<S>;
    using Dot = Ints::template Dot<4, 0, 32>;
    std::array<int8_t, 16> activations{};
    asm("" : "+m"(activations));
    repeat<Ints, typename Ints::Int>(
        steps, [&](auto sum, auto x) { return Dot::template add<0>(sum, x, activations.data()); });
    return 2 * steps * kChains * sizeof(typename Ints::Int);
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
          S::pin(x);
        });
      });
    }
  }

  static constexpr Probes kProbes{float_products, bf16_products, int_products, read};
};

}  // namespace inferlab::kernels::cpu
