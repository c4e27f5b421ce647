// The float loop with crossed products: see crossed_loop.h. Here they round. So that neither operand drowns
// the other in a sum, each block of a row or a token is first scaled, exactly, to a peak from 1 to 2. The
// error is then f32's own, relative to the product of the two peaks.
#pragma once

#include <span>

#include "kernels/cpu/float_tile.h"

namespace inferlab::kernels::cpu {

template <class S, size_t Values>
struct CrossedFloatLoop {
  using Float = S::Float;
  using Int = S::Int;

  static constexpr size_t kTokens = S::kFloatTokens;
  static constexpr size_t kPeriod = 4;  // of so many columns, the first two are crossed

  // The power of two that is at most |x|.
  static Float binade(Float x) { return Float(Int(x) & 0x7f800000); }
  static Float inverse(Float power) { return Float(0x7f000000 - Int(power)); }

  struct Activation {
    static constexpr size_t kValues = Values;

    std::array<float, Values> values;
    float scale;
    float start;

    template <Activations Rounding>
    void set(const float* x) {
      static_assert(Rounding == Activations::f32);
      Float peak{};
      for (size_t i = 0; i < Values; i += S::kLanes) peak = S::max(peak, binade(S::load(x + i)));
      scale = largest<S>(peak);
      Float products{};
      for (size_t i = 0; i < Values; i += S::kLanes) {
        const Float scaled = S::load(x + i) * inverse(S::splat(scale));
        S::store(&values[i], scaled);
        products = S::fma(scaled, S::template permute<SIZE_MAX, 1>(scaled), products);
      }
      start = 0;
      unroll<S::kLanes / kPeriod>([&](auto i) { start -= products[i * kPeriod]; });
    }
  };

  struct Unpacked {
    std::array<Column<S>, Values> columns;
    Column<S> scale;
    Column<S> start;

    void set(const auto& packed) {
      Column<S> peak{};
      for (size_t k = 0; k < Values; k += 2) {
        columns[k] = packed.template column<0>(k);
        columns[k + 1] = packed.template column<1>(k);
        unroll<2>([&](auto h) {
          peak[h] = S::max(peak[h], S::max(binade(columns[k][h]), binade(columns[k + 1][h])));
        });
      }
      Column<S> products{};
      for (size_t k = 0; k < Values; k += kPeriod) {
        unroll<2>([&](auto h) {
          unroll<kPeriod>([&](auto i) { columns[k + i][h] *= inverse(peak[h]); });
          products[h] = S::fma(columns[k][h], columns[k + 1][h], products[h]);
        });
      }
      scale = peak;
      start = {-products[0], -products[1]};
    }
  };

  // Adds `blocks` blocks of a panel times T tokens to out[0..T). x is [block][kTokens].
  template <size_t T>
  [[gnu::noinline, gnu::flatten]] static void run(const Unpacked* weights, const Activation* x, size_t blocks,
                                                  Column<S>* __restrict out, auto ahead) {
    constexpr Step kBytes{0, ceil_div(kTokens * sizeof *x * kPeriod, Values), 1};
    for (const Unpacked& block : std::span(weights, blocks)) {
      std::array<Column<S>, T> sums;
      unroll<2 * T>([&](auto i) { sums[i / 2][i % 2] = block.start[i % 2] + x[i / 2].start; });
#pragma GCC unroll 1
      for (size_t k = 0; k < Values; k += kPeriod) {
        ahead.template reach<kBytes, 0>();
        const Column<S>* a = &block.columns[k];
        unroll<T>([&](auto t) {
          const auto y = [&](size_t i) { return S::splat(x[t].values[k + i]); };
          unroll<2>([&](auto h) { sums[t][h] = S::fma(a[0][h] + y(1), a[1][h] + y(0), sums[t][h]); });
          unroll<2 * (kPeriod - 2)>([&](auto i) {
            Float& sum = sums[t][i % 2];
            sum = S::pin(S::fma(a[2 + i / 2][i % 2], y(2 + i / 2), sum));
          });
        });
      }
      unroll<2 * T>([&](auto i) {
        Float& total = out[i / 2][i % 2];
        total = S::fma(sums[i / 2][i % 2], block.scale[i % 2] * x[i / 2].scale, total);
      });
      x += kTokens;
    }
  }
};

template <class S, class F>
struct CrossedFloatTile {
  using Simd = S;
  static constexpr Activations kRounding = Activations::f32;
  using Packed = FloatPanel<S, F, 64>;  // blocks of 32 spend 7% more on their scales
  using Loop = FloatLoop<S, F32, Packed::kValues>;
  using BatchLoop = CrossedFloatLoop<S, Packed::kValues>;
};

}  // namespace inferlab::kernels::cpu
