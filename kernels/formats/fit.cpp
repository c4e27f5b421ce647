#include "kernels/formats/fit.h"

#include <numeric>

#include "kernels/formats/search.h"

namespace inferlab::kernels {
namespace {

using namespace search;

constexpr size_t kSmallBlock = 32;   // with no scales
constexpr size_t kLargeBlock = 256;  // with a scale for each group
constexpr size_t kTries = 16;

// A stand-in for importance: large weights tend to meet large activations. Each value counts by its square
// plus the mean square. Weighed evenly, GPT-2's output matrix leaves a far larger KL divergence.
template <size_t Size>
Lanes<Size> weights_by_size(std::span<const float, Size> x) {
  const float inverse = inverse_or_zero(range_of(x).extreme());
  Lanes<Size> weights;
  for (size_t i = 0; i < Size; ++i) weights[i] = (x[i] * inverse) * (x[i] * inverse);
  const float mean = clamp(std::reduce(weights.begin(), weights.end()) / Size, 1.0F / Size, 1);
  for (float& weight : weights) weight += mean;
  return weights;
}

// Importance as a part of its largest, with a floor: a column that the calibration text never used still
// counts for something, and a block of such columns is weighed evenly.
template <size_t Size>
Lanes<Size> weights_of(const Target& target) {
  Lanes<Size> weights;
  if (target.importance == nullptr) {
    // A grid with a min already reaches both ends of its values.
    if (!target.coding.mins) return weights_by_size(target.values.first<Size>());
    weights.fill(1);
    return weights;
  }
  const float inverse = inverse_or_zero(range_of(std::span<const float, Size>(target.importance, Size)).high);
  for (size_t i = 0; i < Size; ++i) weights[i] = clamp(target.importance[i] * inverse, 1e-8F, 1);
  return weights;
}

template <size_t Size>
void round_to_codes(std::span<const float, Size> x, auto rounding, Grid grid, uint8_t* codes) {
  const float inverse = inverse_or_zero(grid.scale);
  Lanes<Size> levels;
  for (size_t i = 0; i < Size; ++i) levels[i] = (x[i] + grid.min) * inverse;
  rounding.write_codes(levels, codes);
}

Even levels_of(int bits, int zero) {
  return {static_cast<float>(-zero), static_cast<float>((1 << bits) - 1 - zero)};
}

// Where to try landing a group's extreme value: around the level of the largest magnitude.
template <size_t N>
Lanes<N> reaches(Even rounding) {
  const float far = std::abs(rounding.farthest());
  const float inside = 0.75F + far / 14;
  const float step = (inside + 0.9F) / (N - 1);
  Lanes<N> reach;
  for (int t = 0; t < static_cast<int>(N); ++t)
    reach[t] = std::copysign(far - inside + step * static_cast<float>(t), rounding.farthest());
  return reach;
}

// A table is lopsided, so either of its ends may suit the other values better.
Grid fit_group(const Target& /*target*/, const auto& group, Tabled rounding) {
  Lanes<kTries> reach;
  for (size_t t = 0; t < kTries / 2; ++t) {
    reach[t] = rounding.low * (0.86F + 0.04F * static_cast<float>(t));
    reach[kTries / 2 + t] = rounding.high * (0.9F + 0.04F * static_cast<float>(t));
  }
  return fit_scale(group, rounding, reach);
}

Grid fit_group(const Target& target, const auto& group, Even rounding) {
  if (!target.coding.mins) {
    // So few levels round in few ways, and mild weights single out none of them.
    if (target.coding.bits <= 3 && target.importance == nullptr) {
      return fit_scale(group, rounding, reaches<kTries / 2>(rounding));
    }
    return fit_scale(group, rounding, reaches<kTries>(rounding));
  }
  // In steps of the grid. Negative: the end falls short of the last level.
  static constexpr Lanes<kTries> kBelow{0,    0,    0,    0,    -0.3F, -0.3F, -0.3F, -0.3F,
                                        0.3F, 0.3F, 0.3F, 0.3F, 0.6F,  0.6F,  0.6F,  0.6F};
  static constexpr Lanes<kTries> kAbove{0, -0.3F, 0.3F, 0.6F, 0, -0.3F, 0.3F, 0.6F,
                                        0, -0.3F, 0.3F, 0.6F, 0, -0.3F, 0.3F, 0.6F};
  // Mins that are stored as multiples of dmin cannot differ in sign.
  const float least_min = target.coding.scale_bits > 0 ? 0 : std::numeric_limits<float>::lowest();
  Range range = range_of(group.x);
  range.low = std::min(range.low, -least_min);
  return fit_scale_and_min(group, rounding, range, least_min, kBelow, kAbove);
}

// Spans the values with the levels, and searches for nothing.
void fit_to_range(const Target& target, Even rounding, uint8_t* codes, Half& d, Half& dmin) {
  const auto x = target.values.first<kSmallBlock>();
  const Range range = range_of(x);
  Grid grid;
  if (target.coding.mins) {
    grid = {(range.high - range.low) / rounding.high, -range.low};
    dmin = to_half(grid.min);
  } else if (target.coding.bits == 8) {
    grid.scale = std::abs(range.extreme()) / rounding.high;  // ggml's kernels cannot negate -128
  } else {
    grid.scale = range.extreme() / rounding.low;
  }
  d = to_half(grid.scale);
  round_to_codes(x, rounding, grid, codes);
}

void fit_small_block(const Target& target, auto rounding, uint8_t* codes, Half& d, Half& dmin) {
  const auto weights = weights_of<kSmallBlock>(target);
  const Group<kSmallBlock> group{target.values.first<kSmallBlock>(), weights.data()};
  const Grid grid = fit_group(target, group, rounding);
  d = to_half(grid.scale);
  dmin = to_half(grid.min);
  round_to_codes(group.x, rounding, {to_float(d), to_float(dmin)}, codes);
}

// Tries whole multiples of `unit` around a group's own scale and min: the nearest often are not the best.
template <int Scales, int Mins>
Grid round_grid(const auto& group, auto rounding, Grid own, Grid unit, Even multiples, uint8_t& scale_code,
                uint8_t& min_code) {
  constexpr int kLanes = Scales * Mins;
  const float first_scale = own.scale * inverse_or_zero(unit.scale) - 0.5F * (Scales - 1);
  const float first_min = own.min * inverse_or_zero(unit.min) - 0.5F * (Mins - 1);
  Lanes<kLanes> scales;
  Lanes<kLanes> mins;
  for (int t = 0; t < kLanes; ++t) {
    const int row = t / Scales;
    scales[t] = first_scale + static_cast<float>(t % Scales);
    mins[t] = first_min + static_cast<float>(row);
  }
  multiples.round(scales);
  multiples.round(mins);
  Lanes<kLanes> scale;
  Lanes<kLanes> min;
  for (int t = 0; t < kLanes; ++t) {
    scale[t] = unit.scale * scales[t];
    min[t] = unit.min * mins[t];
  }
  const size_t best = best_grid(group, rounding, scale, min);
  scale_code = multiples.code(scales[best]);
  if (Mins > 1) min_code = multiples.code(mins[best]);
  return {scale[best], min[best]};
}

template <size_t Size>
void fit_large_block(const Target& target, auto rounding, uint8_t* codes, uint8_t* scales, Half& d,
                     Half& dmin) {
  constexpr size_t kGroups = kLargeBlock / Size;
  const Coding& coding = target.coding;
  const auto weights = weights_of<kLargeBlock>(target);
  const auto group = [&](size_t g) {
    return Group<Size>{target.values.subspan(g * Size).first<Size>(), &weights[g * Size]};
  };
  Lanes<kGroups> own_scale;
  Lanes<kGroups> own_min;
  for (size_t g = 0; g < kGroups; ++g) {
    const Grid grid = fit_group(target, group(g), rounding);
    own_scale[g] = grid.scale;
    own_min[g] = grid.min;
  }
  const Even multiples = levels_of(coding.scale_bits, coding.scale_zero);
  Lanes<kGroups> totals;
  for (size_t g = 0; g < kGroups; ++g) totals[g] = std::reduce(group(g).weights, group(g).weights + Size);
  // The scales are to d, and the mins to dmin, what the values are to a scale.
  const auto factor_of = [&](const Lanes<kGroups>& own) {
    return fit_scale(Group<kGroups>{own, totals.data()}, multiples, reaches<kTries>(multiples)).scale;
  };
  d = to_half(factor_of(own_scale));
  if (coding.mins) dmin = to_half(factor_of(own_min));
  const Grid unit{to_float(d), to_float(dmin)};
  for (size_t g = 0; g < kGroups; ++g) {
    const Grid own{own_scale[g], own_min[g]};
    uint8_t& min = scales[kGroups + g];
    const Grid grid = coding.mins
                          ? round_grid<3, 4>(group(g), rounding, own, unit, multiples, scales[g], min)
                          : round_grid<4, 1>(group(g), rounding, own, unit, multiples, scales[g], min);
    round_to_codes(group(g).x, rounding, grid, codes + g * Size);
  }
}

}  // namespace

void fit(const Target& target, uint8_t* codes, uint8_t* scales, Half& d, Half& dmin) {
  const Coding& coding = target.coding;
  const auto search = [&](auto rounding) {
    if (coding.scale_bits == 0) {
      fit_small_block(target, rounding, codes, d, dmin);
    } else if (coding.group == 16) {
      fit_large_block<16>(target, rounding, codes, scales, d, dmin);
    } else {
      fit_large_block<32>(target, rounding, codes, scales, d, dmin);
    }
  };
  const Even even = levels_of(coding.bits, coding.zero);
  if (target.table != nullptr) {
    search(Tabled{target.table});
  } else if (coding.scale_bits == 0 && (target.importance == nullptr || coding.bits == 8)) {
    fit_to_range(target, even, codes, d, dmin);  // as llama-quantize does
  } else {
    search(even);
  }
}

void fit(const Target& target, uint8_t* codes, uint8_t* /*scales*/, Power& d, Power& /*dmin*/) {
  const Tabled rounding{target.table};
  const auto values = target.values.first<kSmallBlock>();
  const auto weights = weights_of<kSmallBlock>(target);
  // This power brings the peak into the octave of the highest level, and may clip it. The next never does.
  const int peak = std::clamp(std::ilogb(range_of(values).extreme()), -123, 127);
  const int exponent = peak - std::ilogb(rounding.high);
  const auto error = [&](float factor) {
    const float inverse = to_float(Power{static_cast<uint8_t>(128 - exponent)}) / factor;
    Lanes<kSmallBlock> level;
    for (size_t i = 0; i < kSmallBlock; ++i) level[i] = values[i] * inverse;
    rounding.round(level);
    for (size_t i = 0; i < kSmallBlock; ++i) level[i] = (level[i] - values[i] * inverse) * factor;
    for (size_t i = 0; i < kSmallBlock; ++i) level[i] *= level[i] * weights[i];
    return std::reduce(level.begin(), level.end());
  };
  d.biased = static_cast<uint8_t>(128 + exponent + (peak < 127 && error(2) < error(1) ? 1 : 0));
  round_to_codes(values, rounding, {to_float(d)}, codes);
}

}  // namespace inferlab::kernels
