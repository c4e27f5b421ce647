// One block of a panel of quantised weights as it is kept in memory, with a row per 32-bit lane.
#pragma once

#include "kernels/cpu/bit_planes.h"
#include "kernels/cpu/elements.h"
#include "kernels/cpu/transpose.h"
#include "kernels/simd/portable.h"

namespace inferlab::kernels::cpu {

// What the bytes that reach a dot product are: a format's codes, or its levels moved to be unsigned.
template <class F>
constexpr Coding byte_coding() {
  Coding coding = F::kCoding;
  if constexpr (requires { F::kLevels; }) {
    int largest = 0;
    for (const int8_t level : F::kLevels) largest = std::max({largest, +level, -level});
    coding.bits = largest < 16 ? 5 : 8;
    coding.zero = 1 << (coding.bits - 1);
  }
  return coding;
}

// A block's factors in lanes. Without integer scales there are no integer mins either.
template <class S, size_t Scales, bool Mins>
struct LaneScales {
  std::array<IntColumn<S>, Scales> scales;
  std::array<IntColumn<S>, Mins ? Scales / 2 : 0> mins;  // two groups to a lane
  Column<S> d;
  std::array<typename S::Float, Mins ? 2 : 0> dmin;
};

// With SignedCodes, eight-bit codes come out less their zero.
template <class S, class F, bool SignedCodes>
struct IntPanel {
  using Format = F;
  using Int = S::Int;
  using Factor = decltype(F::Block::d);

  static constexpr Coding kCoding = F::kCoding;
  static constexpr size_t kValues = F::kValues;
  static constexpr size_t kRows = kPanelRows<S>;
  static constexpr size_t kRuns = kValues / 32;  // of 32 codes, which is eight words
  static constexpr size_t kScales = kCoding.scale_bits > 0 ? kValues / kCoding.group : 0;
  static constexpr size_t kMins = kCoding.mins ? kScales : 0;
  static constexpr bool kTable = requires { F::kLevels; };
  static constexpr uint8_t kFlip = SignedCodes ? 128 : 0;
  // The planes of four scales must fill words. That costs IQ4_XS two bytes a block.
  static constexpr int kScaleBits = (kScales + kMins) % 16 == 0 ? kCoding.scale_bits : 8;
  static constexpr size_t kRunWords = kCoding.bits * kRows;
  static constexpr size_t kScaleWords = (kScales + kMins) * kScaleBits / 32 * kRows;

  using CodePlanes = BitPlanes<S, kCoding.bits, 8>;
  using ScalePlanes = BitPlanes<S, kScaleBits, (kScales + kMins) / 4>;
  using Scales = LaneScales<S, kScales, kCoding.mins>;

  std::array<uint32_t, kRuns * kRunWords + kScaleWords> words;
  std::array<Factor, (kCoding.mins ? 2 : 1) * kRows> factors;

  // Fills a vector of rows, from a block of each.
  void pack(size_t half, const std::array<const typename F::Block*, S::kLanes>& blocks) {
    static_assert(sizeof(IntPanel) <= kRows * sizeof *blocks[0] * 102 / 100,
                  "packing must not grow the weights");
    const size_t first = half * S::kLanes;
    std::array<Fields<kValues, Factor>, S::kLanes> rows;  // split fills all that is read
#pragma GCC unroll 1
    for (size_t r = 0; r < S::kLanes; ++r) {
      F::split(*blocks[r], rows[r]);
      factors[first + r] = rows[r].d;
      if constexpr (kCoding.mins) factors[kRows + first + r] = rows[r].dmin;
    }
#pragma GCC unroll 1
    for (size_t run = 0; run < kRuns; ++run) {
      auto codes = words_in_lanes<S, 8>([&](size_t r) { return &rows[r].codes[32 * run]; });
      for (Int& word : codes) word = Int(typename S::Bytes(word) ^ uint8_t{kTable ? 0 : kFlip});
      CodePlanes::pack(codes, &words[run * kRunWords + first], kRows);
    }
    if constexpr (kScales > 0) {
      ScalePlanes::pack(
          words_in_lanes<S, (kScales + kMins) / 4>([&](size_t r) { return rows[r].scales.data(); }),
          &words[kRuns * kRunWords + first], kRows);
    }
  }

  template <size_t Word>
  [[nodiscard]] Int codes(size_t run, size_t half) const {
    const Int stored = CodePlanes::template word<Word>(&words[run * kRunWords + half * S::kLanes], kRows);
    if constexpr (kTable) {
      static constexpr simd::ByteTable kBytes = [] {
        simd::ByteTable bytes{};
        for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = (F::kLevels[i] + byte_coding<F>().zero) ^ kFlip;
        return bytes;
      }();
      return S::look_up(kBytes, stored);
    }
    return stored;
  }

  // With Paired, each scale is in both 16-bit halves of its lane.
  template <bool Paired>
  [[nodiscard]] Scales scales() const {
    Scales out;  // filled below
    unroll<2>([&](auto h) {
      out.d[h] = load_floats<S>(&factors[h * S::kLanes]);
      if constexpr (kCoding.mins) out.dmin[h] = load_floats<S>(&factors[kRows + h * S::kLanes]);
      unroll<kScales>([&](auto g) {
        constexpr int kByte = g() % 4;
        const Int scale = S::template byte_pair<kByte, Paired ? kByte : -1>(four_scales<g() / 4>(h));
        constexpr uint16_t kZero = kCoding.scale_zero;
        out.scales[g][h] = Paired ? Int(typename S::Shorts(scale) - kZero) : scale - kZero;
      });
      unroll<kMins / 2>([&](auto i) {
        constexpr size_t kFirst = kScales + 2 * i();
        out.mins[i][h] = S::template byte_pair<kFirst % 4, kFirst % 4 + 1>(four_scales<kFirst / 4>(h));
      });
    });
    return out;
  }

  template <size_t Word>
  [[nodiscard]] Int four_scales(size_t half) const {
    return ScalePlanes::template word<Word>(&words[kRuns * kRunWords + half * S::kLanes], kRows);
  }
};

}  // namespace inferlab::kernels::cpu
