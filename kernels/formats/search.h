// The searches of fit.cpp, over one group of values. Each rounds the group to several grids at once, one in
// each vector lane, so no sum is reordered and the results are the same on every machine.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/formats/fit.h"

namespace inferlab::kernels::search {

template <size_t N>
using Lanes = std::array<float, N>;

inline float inverse_or_zero(float x) { return std::abs(x) >= std::numeric_limits<float>::min() ? 1 / x : 0; }

// NaN becomes `low`.
inline float clamp(float x, float low, float high) {
  const float above = x > low ? x : low;
  return above < high ? above : high;
}

struct Range {
  float low, high;

  // The end of larger magnitude, with its sign.
  [[nodiscard]] float extreme() const { return high > -low ? high : low; }
};

// The two ways to round: to whole numbers from low to high, and to the levels of a table.
struct Even {
  float low, high;

  [[nodiscard]] float farthest() const { return Range{low, high}.extreme(); }  // from zero
  // Floats in [2^23, 2^24) are 1 apart, so the addition does the rounding.
  [[nodiscard]] float level(float x) const { return clamp(x, low, high) + 0x1.8p23F - 0x1.8p23F; }
  [[nodiscard]] uint8_t code(float x) const {
    return static_cast<uint8_t>(static_cast<int>(clamp(x, low, high) + (0.5F - low)));
  }

  template <size_t N>
  void round(Lanes<N>& x) const {
#pragma omp simd
    for (size_t t = 0; t < N; ++t) x[t] = level(x[t]);
  }

  template <size_t N>
  void write_codes(const Lanes<N>& x, uint8_t* codes) const {
    for (size_t t = 0; t < N; ++t) codes[t] = code(x[t]);
  }
};

struct Tabled {
  const Levels* table;
  float low = table->level.front();
  float high = table->level.back();

  template <size_t N>
  static std::array<uint32_t, N> entries_of(const Lanes<N>& x) {
    std::array<uint32_t, N> entries;
#pragma omp simd
    for (size_t t = 0; t < N; ++t) entries[t] = static_cast<int>(clamp(2 * x[t] + 256, 0, 511));
    return entries;
  }

  // The look-ups have a loop of their own, so that the arithmetic vectorises.
  template <size_t N>
  void round(Lanes<N>& x) const {
    const auto entries = entries_of(x);
    for (size_t t = 0; t < N; ++t) x[t] = table->level[entries[t]];
  }

  template <size_t N>
  void write_codes(const Lanes<N>& x, uint8_t* codes) const {
    const auto entries = entries_of(x);
    for (size_t t = 0; t < N; ++t) codes[t] = table->code[entries[t]];
  }
};

template <size_t Size>
struct Group {
  std::span<const float, Size> x;
  const float* weights;  // positive
};

// x is close to scale * level - min.
struct Grid {
  float scale = 0;
  float min = 0;
};

// The size is a multiple of 4.
Range range_of(const auto& x) {
  Lanes<4> low{x[0], x[1], x[2], x[3]};
  Lanes<4> high = low;
  for (size_t i = 4; i < x.size(); i += 4) {
#pragma omp simd
    for (size_t t = 0; t < 4; ++t) {
      low[t] = low[t] < x[i + t] ? low[t] : x[i + t];
      high[t] = high[t] > x[i + t] ? high[t] : x[i + t];
    }
  }
  return {std::ranges::min(low), std::ranges::max(high)};
}

template <size_t N>
size_t least(const Lanes<N>& costs) {
  return std::ranges::min_element(costs) - costs.begin();
}

// The lane whose grid leaves the least error.
template <size_t N>
size_t best_grid(const auto& group, auto rounding, const Lanes<N>& scale, const Lanes<N>& min) {
  Lanes<N> inverse{};
  Lanes<N> error{};
  for (size_t t = 0; t < N; ++t) inverse[t] = inverse_or_zero(scale[t]);
  for (size_t i = 0; i < group.x.size(); ++i) {
    Lanes<N> level;
#pragma omp simd
    for (size_t t = 0; t < N; ++t) level[t] = (group.x[i] + min[t]) * inverse[t];
    rounding.round(level);
#pragma omp simd
    for (size_t t = 0; t < N; ++t) {
      const float miss = level[t] * scale[t] - (group.x[i] + min[t]);
      error[t] += group.weights[i] * miss * miss;
    }
  }
  return least(error);
}

// Lane t lands the extreme value on reach[t], rounds, and refits the scale by least squares.
template <size_t N>
Grid fit_scale(const auto& group, auto rounding, const Lanes<N>& reach) {
  const float peak = range_of(group.x).extreme();
  const float inverse = inverse_or_zero(peak);
  Lanes<N> squares{};
  Lanes<N> products{};
  for (size_t i = 0; i < group.x.size(); ++i) {
    const float x = group.x[i] * inverse;
    Lanes<N> level;
#pragma omp simd
    for (size_t t = 0; t < N; ++t) level[t] = x * reach[t];
    rounding.round(level);
#pragma omp simd
    for (size_t t = 0; t < N; ++t) {
      const float weighted = group.weights[i] * level[t];
      squares[t] += weighted * level[t];
      products[t] += weighted * x;
    }
  }
  Lanes<N> scale{};
  Lanes<N> cost{};  // the error, less a constant
  for (size_t t = 0; t < N; ++t) {
    scale[t] = products[t] * inverse_or_zero(squares[t]);
    cost[t] = -scale[t] * products[t];
  }
  return {scale[least(cost)] * peak};
}

// Lane t lands the ends of `range` below[t] under the lowest level and above[t] over the highest, rounds, and
// refits the scale and the min by least squares. The min is no less than `least_min`.
template <size_t N>
Grid fit_scale_and_min(const auto& group, Even rounding, Range range, float least_min, const Lanes<N>& below,
                       const Lanes<N>& above) {
  const float width = range.high - range.low;
  const float inverse = inverse_or_zero(width);
  float total = 0;
  float mean = 0;  // as a part of the range
  for (size_t i = 0; i < group.x.size(); ++i) {
    total += group.weights[i];
    mean += group.weights[i] * (group.x[i] - range.low);
  }
  mean *= inverse / total;
  // Values and levels are taken from the mean, or the sums would cancel.
  Lanes<N> stretch{};
  Lanes<N> centre{};
  for (size_t t = 0; t < N; ++t) {
    stretch[t] = rounding.high + below[t] + above[t];
    centre[t] = mean * stretch[t] - below[t];
  }
  Lanes<N> sums{};
  Lanes<N> squares{};
  Lanes<N> products{};
  for (size_t i = 0; i < group.x.size(); ++i) {
    const float x = (group.x[i] - range.low) * inverse - mean;
#pragma omp simd
    for (size_t t = 0; t < N; ++t) {
      const float level = rounding.level(x * stretch[t] + centre[t]) - centre[t];
      const float weighted = group.weights[i] * level;
      sums[t] += weighted;
      squares[t] += weighted * level;
      products[t] += weighted * x;
    }
  }
  const float most = -(least_min + range.low) * inverse - mean;  // of the value at level 0, from the mean
  Lanes<N> scale{};
  Lanes<N> base{};
  Lanes<N> cost{};  // the error, less a constant
  for (size_t t = 0; t < N; ++t) {
    const float spread = squares[t] - sums[t] * sums[t] / total;
    const float level = centre[t] + sums[t] / total;  // the mean one
    const float free = spread > 1e-6F * total ? products[t] / spread : 1 / stretch[t];
    const bool held = -free * level > most;
    const float bound =
        (products[t] - most * total * level) * inverse_or_zero(spread + total * level * level);
    scale[t] = held ? bound : free;
    base[t] = held ? most : -free * level;
    const float bias = base[t] + scale[t] * level;
    cost[t] = scale[t] * (scale[t] * spread - 2 * products[t]) + total * bias * bias;
  }
  const size_t best = least(cost);
  return {scale[best] * width, -(range.low + (mean + base[best]) * width)};
}

}  // namespace inferlab::kernels::search
