// Every vector kernel that traits S serve.
#pragma once

#include "kernels/cpu/attention.h"
#include "kernels/cpu/crossed_float_loop.h"
#include "kernels/cpu/int_tile.h"
#include "kernels/cpu/matmul.h"
#include "kernels/dispatch/table.h"
#include "kernels/formats/all.h"

namespace inferlab::kernels::cpu {

// In order of preference.
template <class S>
struct KernelTable : Table<160> {
  using Ints = IntTraits<S>;
  using enum simd::Serves;

  static constexpr bool serves(simd::Serves part) { return S::kServes == everything || S::kServes == part; }

  constexpr KernelTable() {
    std::apply([this]<class... F>(F... /*formats*/) { (this->template add_products<F>(), ...); },
               AllFormats{});
    if constexpr (serves(everything)) {
      std::apply(
          [this]<class... F>(F... /*formats*/) {
            (put({"attention", F::kName, S::kIsa, AttentionKernel<S, F>::kEntry}), ...);
          },
          KvFormats{});
      put_rowwise(S::kIsa,
                  {RmsNorm{norm<S, false>}, LayerNorm{norm<S, true>}, Rope{rope<S>}, Softmax{softmax<S>},
                   LogSumExp{log_sum_exp<S>}, SoftCap{soft_cap<S>}, Add{add<S>}, Gate{gate<S>}});
    }
  }

  template <class F, class Tile>
  constexpr void add_pair(Activations activations, bool on_request) {
    Kernel kernel{"gemm", F::kName, S::kIsa, matmul<F, Tile, false>()};
    kernel.activations = activations;
    kernel.on_request = on_request;
    if constexpr (!Quantised<F> || requires { typename Tile::Dot; }) {
      Kernel streamed = kernel;
      streamed.family = "gemv";
      streamed.entry = Entry(matmul<F, Tile, true>());
      streamed.max_batch = S::kStreamedTiles * Tile::Loop::kTokens;
      put(streamed);
    }
    put(kernel);
  }

  template <class F>
  constexpr void add_products() {
    using enum Activations;
    constexpr bool kSfp = std::is_same_v<F, SFP>;
    constexpr bool kBf16Unit = (kSfp || std::is_same_v<F, BF16>) && requires { &S::bf16_dot; };
    using Rounded = IntTile<Ints, std::conditional_t<Quantised<F>, F, Q8_0>>;
    if constexpr (serves(simd::Serves::int8) || (serves(crossed) && Rounded::kCrossed)) {
      add_pair<F, Rounded>(int8, !Quantised<F>);
    }
    if constexpr (serves(crossed) && S::kCrossesFloats &&
                  (std::is_same_v<F, F16> || std::is_same_v<F, F32>)) {
      add_pair<F, CrossedFloatTile<S, F>>(f32, false);
    }
    if constexpr (kBf16Unit && serves(simd::Serves::bf16))
      add_pair<F, FloatTile<S, F, f32, BF16>>(bf16, false);
    if constexpr (serves(everything) || (kSfp && serves(sfp))) {
      using Floats = std::conditional_t<Quantised<F>, Ints, S>;
      add_pair<F, FloatTile<Floats, F, f32>>(f32, Quantised<F> || kBf16Unit);
      if constexpr (!kBf16Unit) add_pair<F, FloatTile<Floats, F, bf16>>(bf16, true);
    }
  }
};

}  // namespace inferlab::kernels::cpu
