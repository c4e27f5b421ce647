// The inner loop for quantised weights: a panel against a few tokens of int8 activations.
#pragma once

#include "kernels/cpu/int_panel.h"

namespace inferlab::kernels::cpu {

template <class S, class F>
struct IntTile {
  using Simd = S;
  using Format = F;
  using Panel = IntPanel<S, F>;
  using Packed = Panel::Packed;
  using Unpacked = Panel::Unpacked;
  using Dot = Panel::Dot;
  using Float = S::Float;
  using Int = S::Int;

  static constexpr Coding kCoding = F::kCoding;
  static constexpr size_t kTokens = S::kIntTokens;
  static_assert((int64_t{1} << (kCoding.bits + kCoding.scale_bits)) * 127 * F::kValues <= INT32_MAX,
                "a block's sum would overflow 32 bits");

  // One token's share of a block: values in [-127, 127] with one scale.
  struct Activation {
    std::array<int8_t, F::kValues> values;
    // Per group: the Dot's start value or, for a format with minimums, the plain sum.
    std::array<std::conditional_t<kCoding.mins, int16_t, int32_t>, Panel::kGroups> sums;
    float scale;

    void set(const float* x) {
      Float peak{};
      for (size_t i = 0; i < F::kValues; i += S::kLanes) {
        peak = S::max(peak, Float(Int(S::load(x + i)) & INT32_MAX));
      }
      scale = S::largest(peak) / 127;
      const float inverse = scale > 1e-30F ? 1 / scale : 0;
      for (size_t i = 0; i < F::kValues; i += 4 * S::kLanes) {
        const auto rounded = [&](size_t v) { return S::round(S::load(x + i + v * S::kLanes) * inverse); };
        S::store_bytes(&values[i], rounded(0), rounded(1), rounded(2), rounded(3));
      }
      for (size_t g = 0; g < Panel::kGroups; ++g) {
        const int8_t* group = &values[g * kCoding.group];
        if constexpr (kCoding.mins) {
          int16_t sum = 0;
          for (size_t i = 0; i < kCoding.group; ++i) sum = static_cast<int16_t>(sum + group[i]);
          sums[g] = sum;
        } else {
          sums[g] = Dot::start(group);
        }
      }
    }
  };

  template <size_t T>
  using IntTileSums = std::array<typename Panel::IntColumn, T>;

  // The narrow sums of one group, the Part'th of its run.
  template <size_t T, size_t Part>
  static IntTileSums<T> group_sums(const auto& weights, const Activation* x, size_t run) {
    constexpr size_t kWords = kCoding.group / 4;
    IntTileSums<T> sums;
    unroll<kWords>([&](auto i) {
      constexpr size_t kWord = Part * kWords + i();
      const typename Panel::IntColumn codes{weights.template codes<kWord>(run, 0),
                                            weights.template codes<kWord>(run, 1)};
      unroll<T>([&](auto t) {
        const Int four = S::splat_word(&x[t].values[32 * run + 4 * kWord]);
        for (size_t h = 0; h < 2; ++h) {
          sums[t][h] = i == 0 ? Dot::first(x[t].sums[run * (8 / kWords) + Part], codes[h], four)
                              : Dot::add(sums[t][h], codes[h], four);
        }
      });
    });
    return sums;
  }

  template <size_t T>
  static IntTileSums<T> block_sums(const auto& weights, const Panel::Scales& scales, const Activation* x) {
    constexpr size_t kParts = 32 / kCoding.group;
    IntTileSums<T> wide{};
#pragma GCC unroll 1
    for (size_t run = 0; run < Panel::kRuns; ++run) {
      if constexpr (std::remove_cvref_t<decltype(weights)>::kStreamed) {
        constexpr size_t kRunBytes = sizeof(Packed) / Panel::kRuns;
        prefetch_ahead<kRunBytes>(reinterpret_cast<const char*>(&weights) + run * kRunBytes);
      }
      unroll<kParts>([&](auto part) {
        const IntTileSums<T> sums = group_sums<T, part()>(weights, x, run);
        unroll<2 * T>([&](auto i) {
          if constexpr (Panel::kScales > 0) {
            wide[i / 2][i % 2] += Dot::widen(sums[i / 2][i % 2], scales.scales[run * kParts + part][i % 2]);
          } else {
            wide[i / 2][i % 2] += Dot::widen(sums[i / 2][i % 2]);
          }
        });
      });
    }
    return wide;
  }

  // Adds `blocks` blocks of a panel times T tokens to out[0..T). x is [block][kTokens].
  template <size_t T, class Weights>
  [[gnu::noinline, gnu::flatten]] static void run(const Weights* weights, const Activation* x, size_t blocks,
                                                  Column<S>* out) {
    for (size_t b = 0; b < blocks; ++b, x += kTokens) {
      const typename Panel::Scales& scales = weights[b].scales();
      const IntTileSums<T> wide = block_sums<T>(weights[b], scales, x);
      unroll<2 * T>([&](auto i) {
        constexpr size_t kToken = i() / 2;
        constexpr size_t kHalf = i() % 2;
        Float sum = S::to_float(wide[kToken][kHalf]) * scales.d[kHalf];
        if constexpr (kCoding.mins) {
          Int offset{};
          unroll<Panel::kMins / 2>([&](auto pair) {
            offset += S::pair_dot(scales.mins[pair][kHalf], S::splat_word(&x[kToken].sums[2 * pair]));
          });
          sum = S::fma(-S::to_float(offset), scales.dmin[kHalf], sum);
        }
        out[kToken][kHalf] = S::fma(sum, S::splat(x[kToken].scale), out[kToken][kHalf]);
      });
    }
  }
};

}  // namespace inferlab::kernels::cpu
