// Helpers built on any ISA's traits, S.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

namespace inferlab::kernels::cpu {

template <size_t N>
using Constant = std::integral_constant<size_t, N>;

// Calls body(Constant<0>) ... body(Constant<N - 1>), so that indices are constants and sums stay in
// registers.
template <size_t N>
void unroll(auto&& body) {
  [&]<size_t... I>(std::index_sequence<I...>) { (body(Constant<I>{}), ...); }(std::make_index_sequence<N>{});
}

// Calls body(Constant<n>) for an n in [1, Max].
template <size_t Max>
void with_constant(size_t n, auto&& body) {
  if constexpr (Max > 1) {
    if (n < Max) return with_constant<Max - 1>(n, body);
  }
  body(Constant<Max>{});
}

// The traits for integer work, which are S's own unless its integers are narrower than its floats.
template <class S>
struct IntTraitsOf : std::type_identity<S> {};
template <class S>
  requires requires { typename S::Narrow; }
struct IntTraitsOf<S> : std::type_identity<typename S::Narrow> {};
template <class S>
using IntTraits = IntTraitsOf<S>::type;

template <class S, size_t Distance = S::kLanes / 2>
float reduce(typename S::Float x, auto combine) {
  x = combine(x, S::template permute<SIZE_MAX, Distance>(x));
  if constexpr (Distance > 1) return reduce<S, Distance / 2>(x, combine);
  return x[0];
}
template <class S>
float sum(typename S::Float x) {
  return reduce<S>(x, [](auto a, auto b) { return a + b; });
}
template <class S>
float largest(typename S::Float x) {
  return reduce<S>(x, [](auto a, auto b) { return S::max(a, b); });
}

// Loads min(n, lanes) floats without reading past them.
template <class S>
S::Float load_some(const float* p, size_t n, float padding = 0) {
  if (n >= S::kLanes) [[likely]]
    return S::load(p);
  typename S::Float x = S::splat(padding);
  for (size_t i = 0; i < n; ++i) x[i] = p[i];
  return x;
}

template <class S>
void store_some(float* p, size_t n, typename S::Float x) {
  if (n >= S::kLanes) [[likely]]
    return S::store(p, x);
  for (size_t i = 0; i < n; ++i) p[i] = x[i];
}

// Calls body(i, n) for each vector of a row. Whole vectors get a constant n, so their checks fold away.
template <class S>
void each_vector(size_t width, auto&& body) {
  size_t i = 0;
  for (; i + S::kLanes <= width; i += S::kLanes) body(i, Constant<S::kLanes>{});
  if (i < width) body(i, width - i);
}

// e^x to a relative error of 3e-7. The argument is clamped to [-60, 88]: products with anything smaller
// would be subnormal, which is slow on some CPUs. NaN stays NaN.
template <class S>
S::Float exp(typename S::Float x) {
  x = S::min(S::splat(88), S::max(S::splat(-60), x));
  constexpr float kRounder = 0x1.8p23F;  // a sum with it has the nearest integer in its low bits
  const typename S::Float power = S::fma(x, S::splat(1.44269504F), S::splat(kRounder));
  const typename S::Float n = power - kRounder;
  // ln 2 in two parts, of which the first multiplies exactly.
  const typename S::Float r = S::fma(n, S::splat(2.12194440e-4F), S::fma(n, S::splat(-0.693359375F), x));
  typename S::Float series = S::splat(0.00829028368F);  // a minimax fit
  for (const float term : {0.0418980979F, 0.166676376F, 0.499991483F, 0.999999707F, 1.0F}) {
    series = S::fma(series, r, S::splat(term));
  }
  return series * typename S::Float((typename S::Int(power) + 127) << 23);
}

// A tile is two vectors tall, one weight row per lane, and a few tokens wide.
template <class S>
constexpr size_t kPanelRows = 2 * S::kLanes;

template <class S>
using Column = std::array<typename S::Float, 2>;
template <class S>
using IntColumn = std::array<typename S::Int, 2>;

// Writes or adds the first `rows` values of a column.
template <class S>
void store_column(float* out, size_t rows, const Column<S>& column, bool accumulate) {
  for (size_t h = 0; h < 2 && h * S::kLanes < rows; ++h) {
    float* p = out + h * S::kLanes;
    const size_t n = rows - h * S::kLanes;
    store_some<S>(p, n, accumulate ? column[h] + load_some<S>(p, n) : column[h]);
  }
}

}  // namespace inferlab::kernels::cpu
