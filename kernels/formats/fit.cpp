#include "kernels/formats/fit.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace inferlab::kernels {
namespace {

// Written so that it vectorises on baseline x86-64, and so that NaN becomes code 0.
float nearest_code(float x, float top) {
  const float positive = x > 0 ? x : 0;
  // NOLINTNEXTLINE(bugprone-incorrect-roundings): never negative
  return static_cast<float>(static_cast<int>((positive < top ? positive : top) + 0.5F));
}

// Sums over the rounded codes, less `zero`, from which a least-squares fit follows.
struct Moments {
  float code, code_squared, code_by_x;
};

Moments moments(std::span<const float> x, float inverse, float offset, int top, int zero) {
  float code = 0;
  float code_squared = 0;
  float code_by_x = 0;
#pragma omp simd reduction(+ : code, code_squared, code_by_x)
  for (size_t i = 0; i < x.size(); ++i) {  // NOLINT(modernize-loop-convert): for OpenMP
    const float c = nearest_code(x[i] * inverse + offset, static_cast<float>(top)) - static_cast<float>(zero);
    code += c;
    code_squared += c * c;
    code_by_x += c * x[i];
  }
  return {code, code_squared, code_by_x};
}

}  // namespace

float extreme(std::span<const float> x) {
  return *std::ranges::max_element(x, {}, [](float v) { return std::abs(v); });
}

void round_to_codes(std::span<const float> x, float scale, float offset, int top, uint8_t* codes) {
  const float inverse = inverse_or_zero(scale);
  for (size_t i = 0; i < x.size(); ++i) {
    codes[i] = static_cast<uint8_t>(nearest_code((x[i] + offset) * inverse, static_cast<float>(top)));
  }
}

float encode_by_extreme(std::span<const float> x, int zero, uint8_t* codes) {
  const auto centre = static_cast<float>(zero);
  const float scale = extreme(x) / -centre;
  const float inverse = inverse_or_zero(scale);
  for (size_t i = 0; i < x.size(); ++i) {
    codes[i] = static_cast<uint8_t>(nearest_code(x[i] * inverse + centre, 2 * centre - 1));
  }
  return scale;
}

float fit_scale(std::span<const float> x, int zero) {
  const float inverse_peak = inverse_or_zero(extreme(x));
  const auto centre = static_cast<float>(zero);
  float best_scale = 0;
  float best_gain = 0;
  // Each try lands the extreme value on a different point near the lowest code, then refits the scale.
  for (int step = -12; step <= 3; ++step) {
    const float reach = centre * (1 + static_cast<float>(step) / 128);
    const Moments m = moments(x, -reach * inverse_peak, centre, 2 * zero - 1, zero);
    const float scale = m.code_by_x * inverse_or_zero(m.code_squared);
    if (scale * m.code_by_x > best_gain) {
      best_gain = scale * m.code_by_x;
      best_scale = scale;
    }
  }
  return best_scale;
}

ScaleAndMin fit_scale_and_min(std::span<const float> x, int top) {
  const auto [least, high] = std::ranges::minmax(x);
  const float low = std::min(least, 0.0F);
  const auto n = static_cast<float>(x.size());
  const float sum = std::accumulate(x.begin(), x.end(), 0.0F);
  ScaleAndMin best{(high - low) / static_cast<float>(top), -low};
  float best_gain = 0;
  // Each try stretches the range over a little more or less than the codes, from one end or the other.
  for (int step = -3; step <= 4; ++step) {
    const float slack = 0.25F * static_cast<float>(step);
    const float inverse = (static_cast<float>(top) + slack) * inverse_or_zero(high - low);
    for (const float shift : {0.0F, slack}) {
      const Moments m = moments(x, inverse, -low * inverse - shift, top, 0);
      float scale = (n * m.code_by_x - m.code * sum) * inverse_or_zero(n * m.code_squared - m.code * m.code);
      float min = (scale * m.code - sum) / n;
      if (min < 0) {
        min = 0;
        scale = m.code_by_x * inverse_or_zero(m.code_squared);
      }
      const float gain = scale * m.code_by_x - min * sum;  // the sum of squares that the fit explains
      if (gain > best_gain && scale >= 0) {
        best_gain = gain;
        best = {scale, min};
      }
    }
  }
  return best;
}

float rounding_error(std::span<const float> x, ScaleAndMin grid, int top) {
  const float inverse = inverse_or_zero(grid.scale);
  float sum = 0;
#pragma omp simd reduction(+ : sum)
  for (size_t i = 0; i < x.size(); ++i) {  // NOLINT(modernize-loop-convert): for OpenMP
    const float shifted = x[i] + grid.min;
    const float error = nearest_code(shifted * inverse, static_cast<float>(top)) * grid.scale - shifted;
    sum += error * error;
  }
  return sum;
}

}  // namespace inferlab::kernels
