// The integer loop with Winograd's inner product, which trades a multiplication for two additions. For codes
// a and b and their activations x and y,
//
//   (a + y)(b + x) = ax + by + ab + xy.
//
// ab is known once a panel is unpacked, and xy once a token is rounded, so sums start at less than both. The
// result is exact. Only some words are crossed in this way, so that adders and multipliers are equally busy.
#pragma once

#include "kernels/cpu/int_loop.h"

namespace inferlab::kernels::cpu {

template <class S, class Dot, Grouping G>
struct CrossedLoop : IntLoop<S, Dot, G> {
  static_assert(G.started);

  using Plain = IntLoop<S, Dot, G>;
  using Int = S::Int;
  using Bytes = S::Bytes;

  static constexpr size_t kWords = G.group / 4;

  // Such a word goes with the one after it. Without integer scales there are fewer other additions.
  static constexpr bool leads(size_t word) { return word % (G.scales ? 4 : 3) == 0; }
  static constexpr bool follows(size_t word) { return word > 0 && leads(word - 1); }

  // Moves codes so that a + y is an unsigned byte, and b + x a signed one.
  static Int moved(Int codes, size_t word) {
    if (leads(word)) return Int(Bytes(codes) + uint8_t{Dot::kPeak});
    return follows(word) ? Int(Bytes(codes) - uint8_t{128 - Dot::kPeak}) : codes;
  }

  // Adds a word of a group, and any that follows it. code(word) has been moved.
  template <size_t Word>
  static Int add(Int sum, auto&& code, auto&& activation) {
    if constexpr (follows(Word)) return sum;
    if constexpr (!leads(Word)) return S::byte_dot_onto(sum, code(Word), activation(Word));
    return S::byte_dot_onto(sum, Int(Bytes(code(Word)) + Bytes(activation(Word + 1))),
                            Int(Bytes(code(Word + 1)) + Bytes(activation(Word))));
  }

  // A start is minus what the token gives with weights of zero, but for their own product.
  struct Activation : Plain::Activation {
    template <int Zero>
    void set(const float* x) {
      this->round(x);
      for (size_t group = 0; group < this->starts.size(); ++group) {
        Int sum{};
        unroll<kWords>([&](auto word) {
          sum = add<word()>(
              sum, [](size_t i) { return moved(Int(Bytes{} + uint8_t{Zero}), i); },
              [&](size_t i) { return S::splat_word(&this->values[group * G.group + 4 * i]); });
          if constexpr (leads(word())) sum -= 4 * (Zero + Dot::kPeak) * (Zero + Dot::kPeak - 128);
        });
        this->starts[group] = -sum[0];
      }
    }
  };

  struct Unpacked : Plain::Unpacked {
    IntColumn<S> first_total;  // minus the products of the crossed codes

    void set(const auto& packed) {
      Plain::Unpacked::set(packed);
      first_total = {};
      for (size_t group = 0; group < G.values / G.group; ++group) {
        IntColumn<S>* words = &this->bytes[group * kWords];
        unroll<2>([&](auto h) {
          Int sum{};
          unroll<kWords>([&](auto i) {
            words[i][h] = moved(words[i][h], i);
            if constexpr (follows(i())) sum = S::byte_dot_onto(sum, words[i - 1][h], words[i][h]);
          });
          if constexpr (G.scales) sum *= this->expanded.scales[group][h];
          first_total[h] -= sum;
        });
      }
    }

    template <size_t T, size_t Part>
    [[nodiscard]] Plain::template Sums<T> span_sums(const Activation* x, size_t run) const {
      const size_t group = run * (32 / G.group) + Part;
      typename Plain::template Sums<T> sums;
      unroll<kWords>([&](auto word) {
        constexpr size_t kWord = word();
        const std::array codes{this->bytes[group * kWords + kWord],
                               this->bytes[group * kWords + kWord + leads(kWord)]};
        unroll<T>([&](auto t) {
          const int8_t* values = &x[t].values[group * G.group + 4 * kWord];
          const std::array own{S::splat_word(values), S::splat_word(values + 4 * leads(kWord))};
          unroll<2>([&](auto h) {
            if constexpr (kWord == 0) sums[t][h] = Plain::start(x[t], group);
            sums[t][h] = add<kWord>(
                sums[t][h], [&](size_t i) { return codes[i - kWord][h]; },
                [&](size_t i) { return own[i - kWord]; });
          });
        });
      });
      return sums;
    }
  };
};

}  // namespace inferlab::kernels::cpu
