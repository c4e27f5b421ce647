// The inner loop for quantised weights: a panel against a few tokens of int8 activations.
#pragma once

#include "kernels/cpu/int_panel.h"
#include "kernels/cpu/lookahead.h"

namespace inferlab::kernels::cpu {

// All that the loop needs to know of a format. Formats that agree in it share their code for large batches.
struct Grouping {
  size_t values;
  size_t group;
  bool scales;
  bool mins;
  bool started;  // the codes have a zero, so sums have a start value
};

template <class S, class Dot, Grouping G>
struct IntLoop {
  using Float = S::Float;
  using Int = S::Int;
  using Scales = LaneScales<S, G.scales ? G.values / G.group : 0, G.mins>;
  template <size_t T>
  using Sums = std::array<IntColumn<S>, T>;

  static constexpr size_t kTokens = S::kIntTokens;
  static constexpr size_t kRuns = G.values / 32;
  static constexpr size_t kSpan = std::min(G.group, Dot::kSpan);
  static constexpr bool kMatrixUnit = requires { &S::matrix_dot; };

  // One token's share of a block: values up to Dot::kPeak either way, with one scale.
  struct Activation {
    static constexpr size_t kValues = G.values;

    std::array<int8_t, G.values> values;
    std::array<int32_t, G.started ? G.values / kSpan : 0> starts;
    std::array<std::conditional_t<G.scales, int16_t, float>, G.mins ? G.values / G.group : 0> sums;
    float scale;

    template <int Zero>
    void set(const float* x) {
      round(x);
      for (size_t i = 0; i < starts.size(); ++i) starts[i] = Dot::negate(times<kSpan>(Zero, i))[0];
    }

    // Sets all but the starts.
    void round(const float* x) {
      Float peak{};
      for (size_t i = 0; i < G.values; i += S::kLanes) {
        peak = S::max(peak, Float(Int(S::load(x + i)) & INT32_MAX));
      }
      scale = largest<S>(peak) / Dot::kPeak;
      const float inverse = scale > 1e-30F ? 1 / scale : 0;
      for (size_t i = 0; i < G.values; i += 2 * S::kLanes) {
        S::store(&values[i], S::round(S::load(x + i) * inverse),
                 S::round(S::load(x + i + S::kLanes) * inverse));
      }
      for (size_t i = 0; i < sums.size(); ++i) sums[i] = Dot::widen(times<G.group>(1, i))[0];
    }

    // The index'th stretch of values against codes that are all alike.
    template <size_t Count>
    [[nodiscard]] Int times(uint8_t code, size_t index) const {
      Int sum{};
      unroll<Count / 4>([&](auto word) {
        sum = Dot::template add<word()>(sum, Int(typename S::Bytes{} + code), &values[index * Count]);
      });
      return sum;
    }
  };

  struct Unpacked {
    std::array<IntColumn<S>, 8 * kRuns> bytes;
    Scales expanded;

    void set(const auto& packed) {
      for (size_t run = 0; run < kRuns; ++run) {
        unroll<8>([&](auto i) {
          bytes[8 * run + i] = {packed.template codes<i()>(run, 0), packed.template codes<i()>(run, 1)};
        });
        if constexpr (kMatrixUnit) {
          for (size_t i = 8 * run; i < 8 * run + 8; ++i)
            S::pair_words(bytes[i / 2 * 2][i % 2], bytes[i / 2 * 2 + 1][i % 2]);
        }
      }
      expanded = packed.template scales<Dot::kPairedScales>();
    }

    template <size_t Word>
    [[nodiscard]] Int codes(size_t run, size_t half) const {
      return bytes[8 * run + Word][half];
    }
    template <bool Paired>
    [[nodiscard]] const Scales& scales() const {
      return expanded;
    }
  };

  static Int start(const Activation& x, size_t span) {
    if constexpr (G.started) return S::splat_word(&x.starts[span]);
    return Int{};
  }

  template <size_t Word, class Weights, class Token>
  static void reach(auto& ahead, const Weights& /*weights*/, const Token* /*x*/) {
    ahead.template reach<Step{sizeof(Weights) / kRuns, kTokens * sizeof(Token) / kRuns, 8}, Word>();
  }

  // The narrow sums of one span, the Part'th of its run.
  template <size_t T, size_t Part>
  static Sums<T> span_sums(const auto& weights, const Activation* x, size_t run, auto& ahead) {
    Sums<T> sums;
    unroll<kSpan / 4>([&](auto i) {
      constexpr size_t kWord = Part * kSpan / 4 + i();
      reach<kWord>(ahead, weights, x);
      const IntColumn<S> codes{weights.template codes<kWord>(run, 0), weights.template codes<kWord>(run, 1)};
      unroll<2 * T>([&](auto j) {
        const Activation& token = x[j / 2];
        Int& sum = sums[j / 2][j % 2];
        if constexpr (i() == 0) sum = start(token, run * (32 / kSpan) + Part);
        sum = Dot::template add<kWord>(sum, codes[j % 2], &token.values[32 * run]);
      });
    });
    return sums;
  }

  // The same, where the weights have a way of their own.
  template <size_t T, size_t Part, class Weights>
  static Sums<T> span_sums(const Weights& weights, const auto* x, size_t run, auto& ahead)
    requires requires { weights.first_total; }
  {
    reach<Part * kSpan / 4>(ahead, weights, x);
    return weights.template span_sums<T, Part>(x, run);
  }

  // The same, two tokens at a time.
  template <size_t T, size_t Part>
  static Sums<T> span_sums(const Unpacked& weights, const Activation* x, size_t run, auto& ahead)
    requires kMatrixUnit
  {
    static_assert(T % 2 == 0);
    reach<Part * kSpan / 4>(ahead, weights, x);
    Sums<T> sums{};
    unroll<kSpan / 4>([&](auto i) {
      constexpr size_t kWord = Part * kSpan / 4 + i();
      const size_t at = 32 * run + kWord / 2 * 8;
      unroll<T>([&](auto j) {
        const size_t t = j / 2 * 2;
        Int& sum = sums[t + kWord % 2][j % 2];
        sum = S::matrix_dot(sum, weights.template codes<kWord>(run, j % 2), &x[t].values[at],
                            &x[t + 1].values[at]);
      });
    });
    unroll<T>([&](auto j) { S::part_tokens(sums[j / 2 * 2][j % 2], sums[j / 2 * 2 + 1][j % 2]); });
    unroll<2 * T>([&](auto j) { sums[j / 2][j % 2] += start(x[j / 2], run * (32 / kSpan) + Part); });
    return sums;
  }

  template <size_t T>
  static Sums<T> block_sums(const auto& weights, const Scales& scales, const auto* x, auto& ahead) {
    Sums<T> wide{};
    if constexpr (requires { weights.first_total; }) {
      unroll<2 * T>([&](auto i) { wide[i / 2][i % 2] = weights.first_total[i % 2]; });
    }
#pragma GCC unroll 1
    for (size_t run = 0; run < kRuns; ++run) {
      unroll<32 / kSpan>([&](auto part) {
        const Sums<T> sums = span_sums<T, part()>(weights, x, run, ahead);
        unroll<2 * T>([&](auto i) {
          Int& total = wide[i / 2][i % 2];
          if constexpr (G.scales) {
            const size_t group = run * (32 / G.group) + part * kSpan / G.group;
            total = Dot::widen(total, sums[i / 2][i % 2], scales.scales[group][i % 2]);
          } else {
            total += Dot::widen(sums[i / 2][i % 2]);
          }
        });
      });
    }
    return wide;
  }

  // The sum over a block's groups of its minimum times its activations.
  static Float offset(const Scales& scales, size_t half, const Activation& x) {
    if constexpr (G.scales) {
      Int sum{};
      unroll<G.values / G.group / 2>([&](auto pair) {
        sum = S::pair_dot(sum, scales.mins[pair][half], S::splat_word(&x.sums[2 * pair]));
      });
      return S::to_float(sum);
    } else {
      return S::splat(x.sums[0]);
    }
  }

  // Adds `blocks` blocks of a panel times T tokens to out[0..T). x is [block][kTokens].
  template <size_t T, class Weights>
  [[gnu::noinline, gnu::flatten]] static void run(const Weights* weights, const auto* x, size_t blocks,
                                                  Column<S>* __restrict out, auto ahead) {
    std::array<Column<S>, T> totals;  // a copy, which can stay in registers
    unroll<2 * T>([&](auto i) { totals[i / 2][i % 2] = out[i / 2][i % 2]; });
    for (size_t b = 0; b < blocks; ++b, x += kTokens) {
      const Scales& scales = weights[b].template scales<Dot::kPairedScales>();
      const Sums<T> wide = block_sums<T>(weights[b], scales, x, ahead);
      unroll<2 * T>([&](auto i) {
        constexpr size_t kToken = i() / 2;
        constexpr size_t kHalf = i() % 2;
        Float sum = S::to_float(wide[kToken][kHalf]) * scales.d[kHalf];
        if constexpr (G.mins) sum = S::fma(-offset(scales, kHalf, x[kToken]), scales.dmin[kHalf], sum);
        totals[kToken][kHalf] = S::fma(sum, S::splat(x[kToken].scale), totals[kToken][kHalf]);
      });
    }
    unroll<2 * T>([&](auto i) { out[i / 2][i % 2] = totals[i / 2][i % 2]; });
  }
};

}  // namespace inferlab::kernels::cpu
