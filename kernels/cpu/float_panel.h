// Some columns of a panel of float weights, with a row per 32-bit lane.
#pragma once

#include "kernels/cpu/int_panel.h"
#include "kernels/formats/f32.h"

namespace inferlab::kernels::cpu {

template <class S, class F, size_t Values = 32>
struct FloatPanel {
  using Format = F;

  static constexpr size_t kValues = Values;
  static constexpr size_t kRows = kPanelRows<S>;
  static constexpr bool kSfp = std::is_same_v<F, SFP>;
  // A lane holds two columns as bf16, which a dot product takes as it is and a mask or a shift widens.
  static constexpr bool kPaired = kSfp || std::is_same_v<F, BF16>;

  alignas(typename S::Float) std::array<typename F::Block, Values * kRows> values;

  // Fills a vector of rows, from a block of each.
  void pack(size_t half, const std::array<const typename F::Block*, S::kLanes>& blocks) {
    constexpr size_t kInWord = 4 / sizeof(typename F::Block);
    for (size_t k = 0; k < Values; k += 8 * kInWord) {
      const auto words = words_in_lanes<S, 8>([&](size_t r) { return blocks[r] + k; });
      unroll<8>([&](auto i) { set_word(half, k + i * kInWord, words[i]); });
    }
  }

  // A lane of `word` holds columns k and up.
  void set_word(size_t half, size_t k, S::Int word) {
    auto* place = &values[k * kRows];
    if constexpr (kSfp) {
      // The halves take turns of eight bytes: see sfp_to_bf16.
      std::array<uint16_t, 2 * S::kLanes> pairs;  // filled below
      S::store(pairs.data(), word);
      S::store(pairs.data() + S::kLanes, word >> 16);
      for (size_t i = 0; i < pairs.size() / 4; ++i) std::memcpy(place + 16 * i + 8 * half, &pairs[4 * i], 8);
    } else if constexpr (std::is_same_v<typename F::Block, Half>) {
      S::store(&place[half * S::kLanes].bits, word);
      S::store(&place[kRows + half * S::kLanes].bits, word >> 16);
    } else {
      S::store(reinterpret_cast<uint32_t*>(place) + half * S::kLanes, word);
    }
  }

  // Columns k and k + 1, for an even k.
  [[nodiscard]] IntColumn<S> pairs(size_t k) const {
    const auto* words = reinterpret_cast<const uint32_t*>(&values[k * kRows]);
    if constexpr (kSfp) return {sfp_to_bf16<S, 0>(S::load(words)), sfp_to_bf16<S, 1>(S::load(words))};
    return {S::load(words), S::load(words + S::kLanes)};
  }

  // Column k + Odd, for an even k.
  template <size_t Odd>
  [[nodiscard]] Column<S> column(size_t k) const {
    if constexpr (kPaired) {
      const IntColumn<S> both = pairs(k);
      return {from_bf16<S, Odd>(both[0]), from_bf16<S, Odd>(both[1])};
    } else {
      return {S::load(&values[(k + Odd) * kRows]), S::load(&values[(k + Odd) * kRows + S::kLanes])};
    }
  }

  // Widens, to f32 or to pairs of bf16.
  template <class Other>
  void set(const FloatPanel<S, Other, Values>& from) {
    for (size_t k = 0; k < Values; k += 2) {
      if constexpr (kPaired) {
        const IntColumn<S> both = from.pairs(k);
        unroll<2>([&](auto h) { std::memcpy(&values[(k + h) * kRows], &both[h], sizeof both[h]); });
      } else {
        const std::array columns{from.template column<0>(k), from.template column<1>(k)};
        unroll<4>([&](auto i) { S::store(&values[k * kRows + i * S::kLanes], columns[i / 2][i % 2]); });
      }
    }
  }

  // Decodes to f32.
  template <class Other>
  void set(const IntPanel<S, Other, false>& from) {
    static constexpr Coding kCoding = byte_coding<Other>();
    const auto scales = from.template scales<false>();
    for (size_t i = 0; i < Values / 32 * 2; ++i) {
      const size_t run = i / 2;
      const size_t h = i % 2;
      unroll<32 / kCoding.group>([&](auto part) {
        const size_t group = run * (32 / kCoding.group) + part;
        typename S::Float step = scales.d[h];
        typename S::Float least{};
        if constexpr (kCoding.mins) least = -scales.dmin[h];
        if constexpr (kCoding.scale_bits > 0) {
          step *= S::to_float(scales.scales[group][h]);
          if constexpr (kCoding.mins)
            least *= S::to_float(scales.mins[group / 2][h] >> group % 2 * 16 & 0xffff);
        }
        if constexpr (kCoding.zero != 0) least = step * -float{kCoding.zero};
        unroll<kCoding.group>([&](auto j) {
          constexpr size_t kAt = part() * kCoding.group + j();
          const auto code = S::template byte_pair<kAt % 4, -1>(from.template codes<kAt / 4>(run, h));
          S::store(&values[(32 * run + kAt) * kRows + h * S::kLanes], S::fma(S::to_float(code), step, least));
        });
      });
    }
  }
};

}  // namespace inferlab::kernels::cpu
