#include "kernels/formats/fit.h"

#include "kernels/formats/search.h"

namespace inferlab::kernels {
namespace {

using namespace search;

constexpr size_t kMostValues = 256;
constexpr size_t kMostGroups = 16;
constexpr size_t kTries = 16;

constexpr auto kEqualWeights = [] {
  std::array<float, kMostValues> ones{};
  ones.fill(1);
  return ones;
}();

// Importance as a part of its largest, with a floor: a column that the calibration text never used still
// counts for something, and a block of such columns is weighed evenly.
const float* weights_of(const Target& target, std::array<float, kMostValues>& room) {
  if (target.importance == nullptr) return kEqualWeights.data();
  const size_t size = target.values.size();
  const float inverse = inverse_or_zero(range_of({target.importance, size}).high);
  for (size_t i = 0; i < size; ++i) room[i] = clamp(target.importance[i] * inverse, 1e-8F, 1);
  return room.data();
}

void round_to_codes(std::span<const float> x, auto rounding, Grid grid, uint8_t* codes) {
  const float inverse = inverse_or_zero(grid.scale);
  for (size_t i = 0; i < x.size(); ++i) codes[i] = rounding.code((x[i] + grid.min) * inverse);
}

// Where to try landing a group's extreme value. The lowest level is the one of largest magnitude.
Lanes<kTries> reaches(Even rounding) {
  const float inside = 0.75F - rounding.low / 14;
  Lanes<kTries> reach{};
  for (size_t t = 0; t < kTries; ++t) {
    reach[t] = rounding.low + inside - (inside + 0.9F) * static_cast<float>(t) / (kTries - 1);
  }
  return reach;
}

// A table is lopsided, so either end may suit the other values better.
Lanes<kTries> reaches(Tabled rounding) {
  Lanes<kTries> reach{};
  for (size_t t = 0; t < kTries / 2; ++t) {
    reach[t] = rounding.low * (0.86F + 0.04F * static_cast<float>(t));
    reach[kTries / 2 + t] = rounding.high * (0.9F + 0.04F * static_cast<float>(t));
  }
  return reach;
}

Grid fit_group(const Target& /*target*/, const Group& group, Tabled rounding) {
  return fit_scale(group, rounding, reaches(rounding));
}

Grid fit_group(const Target& target, const Group& group, Even rounding) {
  const Coding& coding = target.coding;
  // Eight-bit codes stay off -128, which other programs' kernels cannot negate, and need no search.
  if (coding.bits == 8) return {std::abs(range_of(group.x).extreme()) / rounding.high};
  // As in llama-quantize, the simple formats search only when there is importance to serve.
  const bool searches = coding.scale_bits > 0 || target.importance != nullptr;
  if (searches && !coding.mins) return fit_scale(group, rounding, reaches(rounding));
  Range range = range_of(group.x);
  if (!coding.mins) return {range.extreme() / rounding.low};
  if (!searches) return {(range.high - range.low) / rounding.high, -range.low};
  // In steps of the grid. Negative: the end falls short of the last level.
  static constexpr Lanes<kTries> kBelow{0,    0,    0,    0,    -0.3F, -0.3F, -0.3F, -0.3F,
                                        0.3F, 0.3F, 0.3F, 0.3F, 0.6F,  0.6F,  0.6F,  0.6F};
  static constexpr Lanes<kTries> kAbove{0, -0.3F, 0.3F, 0.6F, 0, -0.3F, 0.3F, 0.6F,
                                        0, -0.3F, 0.3F, 0.6F, 0, -0.3F, 0.3F, 0.6F};
  // Mins that are stored as multiples of dmin cannot differ in sign.
  const float least_min = coding.scale_bits > 0 ? 0 : std::numeric_limits<float>::lowest();
  range.low = std::min(range.low, -least_min);
  return fit_scale_and_min(group, rounding, range, least_min, kBelow, kAbove);
}

// Whole multiples of d and dmin near a group's own scale and min. The nearest often are not the best.
template <size_t Scales, size_t Mins>
Grid round_grid(const Group& group, auto rounding, Grid own, Grid unit, Even multiples, uint8_t& scale_code,
                uint8_t& min_code) {
  constexpr size_t kLanes = Scales * Mins;
  const float first_scale = own.scale * inverse_or_zero(unit.scale) - 0.5F * (Scales - 1);
  const float first_min = own.min * inverse_or_zero(unit.min) - 0.5F * (Mins - 1);
  const auto scale_at = [&](size_t t) { return first_scale + static_cast<float>(t % Scales); };
  const auto min_at = [&](size_t t) { return first_min + static_cast<float>(t / Scales % Mins); };
  Lanes<kLanes> scale{};
  Lanes<kLanes> min{};
  for (size_t t = 0; t < kLanes; ++t) {
    scale[t] = unit.scale * multiples.level(scale_at(t));
    min[t] = unit.min * multiples.level(min_at(t));
  }
  const size_t best = best_grid(group, rounding, scale, min);
  scale_code = multiples.code(scale_at(best));
  if (Mins > 1) min_code = multiples.code(min_at(best));
  return {scale[best], min[best]};
}

Even levels_of(int bits, int zero) {
  return {static_cast<float>(-zero), static_cast<float>((1 << bits) - 1 - zero)};
}

void fit_block(const Target& target, auto rounding, uint8_t* codes, uint8_t* scales, Half& d, Half& dmin) {
  const Coding& coding = target.coding;
  std::array<float, kMostValues> room;
  const float* weights = weights_of(target, room);
  if (coding.scale_bits == 0) {
    const Grid grid = fit_group(target, {target.values, weights}, rounding);
    d = to_half(grid.scale);
    dmin = to_half(grid.min);
    // A subnormal d can be far below the scale, and would push eight-bit codes on to -128.
    round_to_codes(target.values, rounding, coding.bits == 8 ? grid : Grid{to_float(d), to_float(dmin)},
                   codes);
    return;
  }
  const size_t groups = target.values.size() / coding.group;
  const auto group = [&](size_t g) {
    return Group{target.values.subspan(g * coding.group, coding.group), weights + g * coding.group};
  };
  Lanes<kMostGroups> own_scale{};
  Lanes<kMostGroups> own_min{};
  for (size_t g = 0; g < groups; ++g) {
    const Grid grid = fit_group(target, group(g), rounding);
    own_scale[g] = grid.scale;
    own_min[g] = grid.min;
  }
  const Even multiples = levels_of(coding.scale_bits, coding.scale_zero);
  const float farthest = Range{multiples.low, multiples.high}.extreme();
  d = to_half(range_of(own_scale).extreme() / farthest);
  dmin = to_half(range_of(own_min).high / farthest);
  const Grid unit{to_float(d), to_float(dmin)};
  for (size_t g = 0; g < groups; ++g) {
    const Grid own{own_scale[g], own_min[g]};
    const Grid grid =
        coding.mins
            ? round_grid<3, 4>(group(g), rounding, own, unit, multiples, scales[g], scales[groups + g])
            : round_grid<4, 1>(group(g), rounding, own, unit, multiples, scales[g], scales[groups + g]);
    round_to_codes(group(g).x, rounding, grid, codes + g * coding.group);
  }
}

}  // namespace

void fit(const Target& target, uint8_t* codes, uint8_t* scales, Half& d, Half& dmin) {
  if (target.table != nullptr) {
    fit_block(target, Tabled{target.table}, codes, scales, d, dmin);
  } else {
    fit_block(target, levels_of(target.coding.bits, target.coding.zero), codes, scales, d, dmin);
  }
}

void fit(const Target& target, uint8_t* codes, uint8_t* /*scales*/, Power& d, Power& /*dmin*/) {
  const Tabled rounding{target.table};
  // The search runs on values scaled into [1, 2), whose squares neither overflow nor vanish.
  const int exponent = std::clamp(std::ilogb(range_of(target.values).extreme()), -120, 126);
  const float inverse = to_float(Power{static_cast<uint8_t>(128 - exponent)});
  std::array<float, kMostValues> x;
  for (size_t i = 0; i < target.values.size(); ++i) x[i] = target.values[i] * inverse;
  std::array<float, kMostValues> room;
  const Group group{{x.data(), target.values.size()}, weights_of(target, room)};
  // Lane 1 brings the peak into the octave of the highest level. Lane 2 clips nothing.
  const int lowest = 127 - std::ilogb(rounding.high);
  Lanes<4> scale{};
  for (size_t t = 0; t < scale.size(); ++t) scale[t] = to_float(Power{static_cast<uint8_t>(lowest + t)});
  const size_t best = best_grid(group, rounding, scale, Lanes<4>{});
  d.biased = static_cast<uint8_t>(lowest + static_cast<int>(best) + exponent);
  round_to_codes(group.x, rounding, {scale[best]}, codes);
}

}  // namespace inferlab::kernels
