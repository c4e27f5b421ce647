// One block of a panel of quantised weights, with a row per 32-bit lane: as it is kept in memory, and as
// it is unpacked for a large batch.
#pragma once

#include "kernels/cpu/bit_planes.h"
#include "kernels/formats/coding.h"

namespace inferlab::kernels::cpu {

template <class S, class F>
struct IntPanel {
  using Int = S::Int;
  using IntColumn = std::array<Int, 2>;
  using Dot = S::template Dot<F::kCoding.bits, F::kCoding.zero, F::kCoding.group>;

  static constexpr Coding kCoding = F::kCoding;
  static constexpr size_t kRows = kPanelRows<S>;
  static constexpr size_t kRuns = F::kValues / 32;  // of 32 codes, which is eight words
  static constexpr size_t kGroups = F::kValues / kCoding.group;
  static constexpr size_t kScales = kCoding.scale_bits > 0 ? kGroups : 0;
  static constexpr size_t kMins = kCoding.mins ? kScales : 0;

  using CodePlanes = BitPlanes<S, kCoding.bits, 8>;
  using ScalePlanes = BitPlanes<S, kCoding.scale_bits, (kScales + kMins) / 4>;

  struct Scales {
    std::array<IntColumn, kScales> scales;  // each in both halves of its lane
    std::array<IntColumn, kMins / 2> mins;  // two groups to a lane
    Column<S> d;
    Column<S> dmin;
  };

  // The same bits as kRows of the format's blocks.
  struct Packed {
    static constexpr bool kStreamed = true;
    static constexpr size_t kRunWords = kCoding.bits * kRows;
    static constexpr size_t kScaleWords = (kScales + kMins) * kCoding.scale_bits / 32 * kRows;

    std::array<uint32_t, kRuns * kRunWords + kScaleWords> words;
    std::array<Half, (kCoding.mins ? 2 : 1) * kRows> factors;

    void set_row(size_t row, const F::Block& block) {
      Fields<F::kValues> fields;  // split fills all that is read
      F::split(block, fields);
      for (size_t run = 0; run < kRuns; ++run) {
        CodePlanes::pack(&fields.codes[32 * run], Dot::kFlip, &words[run * kRunWords + row], kRows);
      }
      if constexpr (kScales > 0) {
        ScalePlanes::pack(fields.scales.data(), 0, &words[kRuns * kRunWords + row], kRows);
      }
      factors[row] = fields.d;
      if constexpr (kCoding.mins) factors[kRows + row] = fields.dmin;
    }

    template <size_t Word>
    [[nodiscard]] Int codes(size_t run, size_t half) const {
      return CodePlanes::template word<Word>(&words[run * kRunWords + half * S::kLanes], kRows);
    }

    [[nodiscard]] Scales scales() const {
      Scales out;  // filled below
      unroll<2>([&](auto h) {
        out.d[h] = S::load(&factors[h * S::kLanes]);
        if constexpr (kCoding.mins) out.dmin[h] = S::load(&factors[kRows + h * S::kLanes]);
        unroll<kScales>([&](auto g) { out.scales[g][h] = scale_pair<g(), g()>(h); });
        unroll<kMins / 2>(
            [&](auto i) { out.mins[i][h] = scale_pair<kScales + 2 * i(), kScales + 2 * i() + 1>(h); });
      });
      return out;
    }

    template <size_t Low, size_t High>
    [[nodiscard]] Int scale_pair(size_t half) const {
      const Int four =
          ScalePlanes::template word<Low / 4>(&words[kRuns * kRunWords + half * S::kLanes], kRows);
      return S::template byte_pair < Low % 4, High % 4, kCoding.scale_bits == 8 > (four);
    }
  };
  static_assert(sizeof(Packed) == kRows * sizeof(typename F::Block), "packing must not grow the weights");

  struct Unpacked {
    static constexpr bool kStreamed = false;

    std::array<IntColumn, 8 * kRuns> bytes;
    Scales expanded;

    void set(const Packed& packed) {
      for (size_t run = 0; run < kRuns; ++run) {
        unroll<8>([&](auto i) {
          bytes[8 * run + i] = {packed.template codes<i()>(run, 0), packed.template codes<i()>(run, 1)};
        });
      }
      expanded = packed.scales();
    }

    template <size_t Word>
    [[nodiscard]] Int codes(size_t run, size_t half) const {
      return bytes[8 * run + Word][half];
    }
    [[nodiscard]] const Scales& scales() const { return expanded; }
  };
};

}  // namespace inferlab::kernels::cpu
