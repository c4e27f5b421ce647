// The inner loop for float weights, which attention uses too: a panel against a few tokens of f32.
#pragma once

#include "kernels/cpu/vector.h"

namespace inferlab::kernels::cpu {

// out[t] += sum over k of column k of the panel times x(t, k). The panel is [k][kPanelRows].
template <class S, size_t T, bool Streamed, class Weight>
void multiply_floats(const Weight* panel, size_t depth, auto&& x, Column<S>* out) {
  // An FMA takes four cycles and two start in each, so narrow tiles need several sets of sums.
  constexpr size_t kSets = T == 1 ? 4 : T == 2 ? 2 : 1;
  constexpr size_t kStep = 4;
  std::array<std::array<Column<S>, T>, kSets> sums{};
  const auto add_column = [&](size_t k, auto set) {
    const Column<S> weights{S::load(panel + k * kPanelRows<S>),
                            S::load(panel + k * kPanelRows<S> + S::kLanes)};
    unroll<T>([&](auto t) {
      const typename S::Float value = S::splat(x(t, k));
      unroll<2>([&](auto h) { sums[set][t][h] = S::fma(weights[h], value, sums[set][t][h]); });
    });
  };
  size_t k = 0;
  for (; k + kStep <= depth; k += kStep) {
    if constexpr (Streamed) prefetch_ahead<kStep * kPanelRows<S> * sizeof(Weight)>(panel + k * kPanelRows<S>);
    unroll<kStep>([&](auto i) { add_column(k + i, Constant<i() % kSets>{}); });
  }
  for (; k < depth; ++k) add_column(k, Constant<0>{});
  unroll<kSets>(
      [&](auto set) { unroll<2 * T>([&](auto i) { out[i / 2][i % 2] += sums[set][i / 2][i % 2]; }); });
}

template <class S, class F>
struct FloatTile {
  using Simd = S;
  using Format = F;

  static constexpr size_t kTokens = S::kFloatTokens;

  struct Activation {
    float value;

    void set(const float* x) { value = *x; }
  };

  struct Packed {
    static constexpr bool kStreamed = true;

    std::array<typename F::Block, kPanelRows<S>> column;

    void set_row(size_t row, const F::Block& block) { column[row] = block; }
  };

  struct Unpacked {
    static constexpr bool kStreamed = false;

    std::array<float, kPanelRows<S>> column;

    void set(const Packed& packed) {
      unroll<2>([&](auto h) { S::store(&column[h * S::kLanes], S::load(&packed.column[h * S::kLanes])); });
    }
  };

  // Adds `blocks` columns of a panel times T tokens to out[0..T). x is [column][kTokens].
  template <size_t T, class Weights>
  [[gnu::noinline, gnu::flatten]] static void run(const Weights* weights, const Activation* x, size_t blocks,
                                                  Column<S>* out) {
    multiply_floats<S, T, Weights::kStreamed>(
        weights->column.data(), blocks, [x](size_t t, size_t k) { return x[k * kTokens + t].value; }, out);
  }
};

}  // namespace inferlab::kernels::cpu
