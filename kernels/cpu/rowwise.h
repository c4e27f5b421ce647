// Kernels that work along one row at a time.
#pragma once

#include <cmath>
#include <limits>

#include "kernels/cpu/vector.h"
#include "kernels/dispatch/kernel.h"

namespace inferlab::kernels::cpu {

// Sets each vector of a row to value(at), where at(other) loads the same stretch of any row.
template <class S>
void fill_row(float* row, size_t width, auto&& value) {
  each_vector<S>(width, [&](size_t i, auto n) {
    store_some<S>(row + i, n, value([&](const float* other) { return load_some<S>(other + i, n); }));
  });
}

// The mean of (x - centre) to the first or the second power.
template <class S, int Power>
float moment(const float* x, size_t width, float centre) {
  // Swapping two sums keeps consecutive additions independent.
  Column<S> sums{};
  each_vector<S>(width, [&](size_t i, auto n) {
    const typename S::Float v = load_some<S>(x + i, n, centre) - centre;
    sums = {sums[1], Power == 1 ? sums[0] + v : S::fma(v, v, sums[0])};
  });
  return sum<S>(sums[0] + sums[1]) / static_cast<float>(width);
}

template <class S, bool Centred>
[[gnu::flatten]] void norm(const Rows& x, const float* gain, const float* bias, float epsilon,
                           const Rows& out) {
  for (size_t t = 0; t < x.count; ++t) {
    const float* row = x[t];
    const float mean = Centred ? moment<S, 1>(row, x.width, 0) : 0;
    const float scale = 1 / std::sqrt(moment<S, 2>(row, x.width, mean) + epsilon);
    fill_row<S>(out[t], x.width, [&](auto at) {
      const typename S::Float scaled = (at(row) - mean) * scale * at(gain);
      return Centred ? scaled + at(bias) : scaled;
    });
  }
}

template <class S>
[[gnu::flatten]] void rope(const Rows& x, const Rows& turns, Pairing pairing) {
  using Float = S::Float;
  constexpr size_t kEven = ~size_t{1};
  Float signs{};
  for (size_t i = 0; i < S::kLanes; ++i) signs[i] = i % 2 == 0 ? -1 : 1;
  const size_t half = turns.width / 2;
  for (size_t t = 0; t < x.count; ++t) {
    const float* turn = turns[t];
    for (float* head = x[t]; head < x[t] + x.width; head += turns.width) {
      if (pairing == Pairing::neighbours) {
        fill_row<S>(head, turns.width, [&](auto at) {
          const Float sines = S::template permute<kEven, 1>(at(turn)) * signs;
          return S::fma(at(head), S::template permute<kEven, 0>(at(turn)),
                        S::template permute<SIZE_MAX, 1>(at(head)) * sines);
        });
        continue;
      }
      each_vector<S>(half, [&](size_t i, auto n) {
        const Float a = load_some<S>(head + i, n);
        const Float b = load_some<S>(head + half + i, n);
        const Float cosine = load_some<S>(turn + i, n);
        const Float sine = load_some<S>(turn + half + i, n);
        store_some<S>(head + i, n, S::fma(a, cosine, -b * sine));
        store_some<S>(head + half + i, n, S::fma(a, sine, b * cosine));
      });
    }
  }
}

template <class S>
float peak_of(const float* x, size_t width) {
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  Column<S> peaks{S::splat(kLowest), S::splat(kLowest)};
  each_vector<S>(width, [&](size_t i, auto n) {
    peaks = {peaks[1], S::max(peaks[0], load_some<S>(x + i, n, kLowest))};
  });
  return largest<S>(S::max(peaks[0], peaks[1]));
}

// The sum of e^(x - peak). Each vector of terms also goes to take(i, n, terms).
template <class S>
float sum_of_exponentials(const float* x, size_t width, float peak, auto&& take) {
  typename S::Float total{};
  each_vector<S>(width, [&](size_t i, auto n) {
    // Padding adds e^-60 to a sum of at least 1, which rounding drops.
    const typename S::Float e = exp<S>(load_some<S>(x + i, n, std::numeric_limits<float>::lowest()) - peak);
    take(i, n, e);
    total += e;
  });
  return sum<S>(total);
}

// Replaces x with e^(x - peak) and returns the sum: a softmax short of its division.
template <class S>
float exponentiate(float* x, size_t width, float peak) {
  return sum_of_exponentials<S>(x, width, peak,
                                [x](size_t i, auto n, auto e) { store_some<S>(x + i, n, e); });
}

template <class S>
[[gnu::flatten]] void softmax(const Rows& x) {
  for (size_t t = 0; t < x.count; ++t) {
    float* row = x[t];
    const float scale = 1 / exponentiate<S>(row, x.width, peak_of<S>(row, x.width));
    fill_row<S>(row, x.width, [&](auto at) { return at(row) * scale; });
  }
}

template <class S>
[[gnu::flatten]] void log_sum_exp(const Rows& x, float* out) {
  for (size_t t = 0; t < x.count; ++t) {
    const float peak = peak_of<S>(x[t], x.width);
    out[t] = peak + std::log(sum_of_exponentials<S>(x[t], x.width, peak, [](auto... /*terms*/) {}));
  }
}

template <class S>
[[gnu::flatten]] void soft_cap(const Rows& x, float cap) {
  const float slope = -2 / cap;
  for (size_t t = 0; t < x.count; ++t) {
    float* row = x[t];
    fill_row<S>(row, x.width, [&](auto at) {
      const typename S::Float e = exp<S>(at(row) * slope);
      return (1 - e) / (1 + e) * cap;
    });
  }
}

template <class S>
[[gnu::flatten]] void add(const Rows& x, float scale, const Rows& out) {
  for (size_t t = 0; t < x.count; ++t) {
    const float* row = x[t];
    float* result = out[t];
    fill_row<S>(result, x.width, [&](auto at) { return S::fma(at(row), S::splat(scale), at(result)); });
  }
}

// Both curves are x times the sigmoid of an odd cubic.
template <class S>
[[gnu::flatten]] void gate(const Rows& x, Curve curve, const Rows& up) {
  const typename S::Float linear = S::splat(curve == Curve::silu ? -1 : -1.5957691216F);
  const typename S::Float cubic = curve == Curve::silu ? typename S::Float{} : linear * 0.044715F;
  for (size_t t = 0; t < x.count; ++t) {
    float* row = x[t];
    const float* factors = up.data != nullptr ? up[t] : nullptr;
    fill_row<S>(row, x.width, [&](auto at) {
      const typename S::Float v = at(row);
      const typename S::Float curved = v / (1 + exp<S>(v * S::fma(v * cubic, v, linear)));
      return factors != nullptr ? curved * at(factors) : curved;
    });
  }
}

}  // namespace inferlab::kernels::cpu
