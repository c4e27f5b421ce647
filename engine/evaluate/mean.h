#pragma once

#include <cmath>
#include <cstddef>

namespace inferlab::engine {

// A running mean, by Welford's method.
struct Mean {
  size_t count = 0;
  double value = 0;
  double squares = 0;  // of the deviations

  void add(double x) {
    const double step = x - value;
    value += step / static_cast<double>(++count);
    squares += step * (x - value);
  }

  // The standard error.
  [[nodiscard]] double error() const {
    const auto n = static_cast<double>(count);
    return count > 1 ? std::sqrt(squares / n / (n - 1)) : 0;
  }

  // For a mean of logarithms.
  [[nodiscard]] double exp() const { return std::exp(value); }
  [[nodiscard]] double exp_error() const { return exp() * error(); }
};

}  // namespace inferlab::engine
