// The inner loop for f32 and bf16 activations: a panel against a few tokens.
#pragma once

#include "kernels/cpu/float_panel.h"
#include "kernels/cpu/lookahead.h"
#include "kernels/dispatch/kernel.h"

namespace inferlab::kernels::cpu {

// A tile's running sums. A product takes four cycles or more and two start in each, so narrow tiles need
// several sets of them.
template <class S, size_t T>
struct FloatSums {
  static constexpr size_t kWidestDoubled = S::kFloatTokens >= 8 ? 5 : 2;  // in 32 registers, or in 16
  static constexpr size_t kSets = T == 1 ? 4 : T <= kWidestDoubled ? 2 : 1;

  std::array<std::array<Column<S>, T>, kSets> sets;

  // One by one, or g++ clears them in memory.
  FloatSums() {
    unroll<kSets * 2 * T>([&](auto i) { sets[i / 2 / T][i / 2 % T][i % 2] = typename S::Float{}; });
  }

  // Adds a column times x(t) for each token t. Consecutive calls give consecutive Steps.
  template <size_t Step>
  void add(const Column<S>& column, auto&& x) {
    unroll<T>([&](auto t) {
      Column<S>& sums = sets[Step % kSets][t];
      const typename S::Float value = S::splat(x(t));
      unroll<2>([&](auto h) { sums[h] = S::fma(column[h], value, sums[h]); });
    });
  }

  // The same for two columns of bf16, where x(t) points to two activations.
  template <size_t Step>
  void add(const IntColumn<S>& pairs, auto&& x) {
    unroll<T>([&](auto t) {
      Column<S>& sums = sets[Step % kSets][t];
      unroll<2>([&](auto h) { sums[h] = S::bf16_dot(sums[h], pairs[h], S::splat_word(x(t))); });
    });
  }

  // Calls take(token, half, sum) for each vector.
  void each(auto&& take) const {
    unroll<2 * T>([&](auto i) {
      typename S::Float sum = sets[0][i / 2][i % 2];
      unroll<kSets - 1>([&](auto set) { sum += sets[set + 1][i / 2][i % 2]; });
      take(i / 2, i % 2, sum);
    });
  }
};

// Multiplies in Arithmetic, which is F32 or BF16.
template <class S, class Arithmetic, size_t Values>
struct FloatLoop {
  using Unpacked = FloatPanel<S, Arithmetic, Values>;

  static constexpr size_t kTokens = S::kFloatTokens;

  struct Activation {
    static constexpr size_t kValues = Values;

    std::array<typename Arithmetic::Block, Values> values;

    // Without bf16 instructions, bf16 activations are kept as f32, so they cost the loop nothing.
    template <Activations Rounding>
    void set(const float* x) {
      for (size_t i = 0; i < Values; i += S::kLanes) {
        const typename S::Float value = S::load(x + i);
        store_floats<S>(&values[i], Rounding == Activations::bf16 ? round_to_bf16<S>(value) : value);
      }
    }
  };

  // Adds `blocks` blocks of a panel times T tokens to out[0..T). x is [block][kTokens].
  template <size_t T, class Weights>
  [[gnu::noinline, gnu::flatten]] static void run(const Weights* weights, const Activation* x, size_t blocks,
                                                  Column<S>* out, auto ahead) {
    constexpr size_t kStep = Unpacked::kPaired ? 8 : 4;  // columns for four calls of add
    constexpr Step kBytes{sizeof(Weights) / Values * kStep, kTokens * sizeof *x / Values * kStep, 4};
    FloatSums<S, T> sums;
    for (size_t b = 0; b < blocks; ++b, x += kTokens) {
#pragma GCC unroll 1
      for (size_t k = 0; k < Values; k += kStep) {
        unroll<4>([&](auto i) {
          ahead.template reach<kBytes, i()>();
          if constexpr (Unpacked::kPaired) {
            sums.template add<i()>(weights[b].pairs(k + 2 * i),
                                   [&](size_t t) { return &x[t].values[k + 2 * i]; });
          } else {
            sums.template add<i()>(weights[b].template column<i() % 2>(k + i / 2 * 2),
                                   [&](size_t t) { return x[t].values[k + i]; });
          }
        });
      }
    }
    sums.each([&](size_t t, size_t half, auto sum) { out[t][half] += sum; });
  }
};

// Quantised weights are decoded to f32, which leaves them no matrix-vector kernel of their own.
template <class S, class F, Activations Rounding, class Arithmetic = F32>
struct FloatTile {
  using Simd = S;
  static constexpr Activations kRounding = Rounding;
  using Packed = std::conditional_t<Quantised<F>, IntPanel<S, F, false>, FloatPanel<S, F>>;
  using Loop = FloatLoop<S, Arithmetic, Packed::kValues>;
  using BatchLoop = Loop;
};

}  // namespace inferlab::kernels::cpu
