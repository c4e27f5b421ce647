// Kernels that work along one row at a time: norms, RoPE, softmax and the gate.
#pragma once

#include <cmath>
#include <limits>

#include "kernels/cpu/vector.h"
#include "kernels/dispatch/kernel.h"

namespace inferlab::kernels::cpu {

template <class S>
[[gnu::flatten]] void rms_norm(const Rows& x, const float* gain, float epsilon, const Rows& out) {
  for (size_t t = 0; t < x.count; ++t) {
    const float* row = x[t];
    float* result = out[t];
    // Swapping two sums keeps consecutive FMAs independent.
    Column<S> squares{};
    each_vector<S>(x.width, [&](size_t i, auto n) {
      const typename S::Float v = load_some<S>(row + i, n);
      squares = {squares[1], S::fma(v, v, squares[0])};
    });
    const float scale =
        1 / std::sqrt(S::sum(squares[0] + squares[1]) / static_cast<float>(x.width) + epsilon);
    each_vector<S>(x.width, [&](size_t i, auto n) {
      store_some<S>(result + i, n, load_some<S>(row + i, n) * scale * load_some<S>(gain + i, n));
    });
  }
}

template <class S>
[[gnu::flatten]] void rope(const Rows& x, const Rows& turns) {
  for (size_t t = 0; t < x.count; ++t) {
    const float* turn = turns[t];
    for (float* head = x[t]; head < x[t] + x.width; head += turns.width) {
      each_vector<S>(turns.width, [&](size_t i, auto n) {
        store_some<S>(head + i, n, S::complex_product(load_some<S>(head + i, n), load_some<S>(turn + i, n)));
      });
    }
  }
}

// Replaces x with e^(x - max) and returns the sum: a softmax short of its division.
template <class S>
float exponentiate(float* x, size_t width) {
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  typename S::Float peaks = S::splat(kLowest);
  each_vector<S>(width, [&](size_t i, auto n) { peaks = S::max(peaks, load_some<S>(x + i, n, kLowest)); });
  const float peak = S::largest(peaks);
  typename S::Float sum{};
  each_vector<S>(width, [&](size_t i, auto n) {
    // Padding adds e^-60 to a sum of at least 1, which rounding drops.
    const typename S::Float e = exp<S>(load_some<S>(x + i, n, kLowest) - peak);
    store_some<S>(x + i, n, e);
    sum += e;
  });
  return S::sum(sum);
}

template <class S>
[[gnu::flatten]] void softmax(const Rows& x) {
  for (size_t t = 0; t < x.count; ++t) {
    float* row = x[t];
    const float scale = 1 / exponentiate<S>(row, x.width);
    each_vector<S>(x.width,
                   [&](size_t i, auto n) { store_some<S>(row + i, n, load_some<S>(row + i, n) * scale); });
  }
}

template <class S>
[[gnu::flatten]] void swiglu(const Rows& gate, const Rows& up) {
  for (size_t t = 0; t < gate.count; ++t) {
    float* gates = gate[t];
    const float* ups = up[t];
    each_vector<S>(gate.width, [&](size_t i, auto n) {
      const typename S::Float g = load_some<S>(gates + i, n);
      store_some<S>(gates + i, n, g / (1 + exp<S>(-g)) * load_some<S>(ups + i, n));
    });
  }
}

}  // namespace inferlab::kernels::cpu
