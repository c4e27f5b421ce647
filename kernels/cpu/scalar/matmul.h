// The reference for products: plain loops over decoded weights, and activations that are rounded and then
// kept as f32.
#pragma once

#include <algorithm>
#include <cmath>

#include "kernels/dispatch/kernel.h"
#include "kernels/formats/all.h"
#include "kernels/formats/int8.h"

namespace inferlab::kernels::scalar {

// Eight partial sums keep the rounding error small and the additions independent.
inline float dot(const float* a, const float* b, size_t n) {
  std::array<float, 8> partial{};
  const size_t whole = n - n % partial.size();
  for (size_t i = 0; i < whole; i += partial.size()) {
    for (size_t j = 0; j < partial.size(); ++j) partial[j] += a[i + j] * b[i + j];
  }
  float sum = 0;
  for (size_t i = whole; i < n; ++i) sum += a[i] * b[i];
  for (const float part : partial) sum += part;
  return sum;
}

// The blocks of F for `count` values, the last filled up with zeros.
template <class F>
void encode_padded(const float* x, size_t count, typename F::Block* blocks) {
  for (size_t i = 0; i < count; i += F::kValues) {
    std::array<float, F::kValues> values{};
    std::copy_n(x + i, std::min(F::kValues, count - i), values.data());
    F::encode(values.data(), *blocks++);
  }
}

// Writes whole blocks.
template <class F>
void decode_padded(const typename F::Block* blocks, size_t count, float* x) {
  for (size_t i = 0; i < count; i += F::kValues) F::decode(*blocks++, x + i);
}

// For weights with Block values in a block.
template <Activations Rounding, size_t Block>
void prepare(const Rows& x, size_t first_token, std::byte* activations) {
  for (size_t t = 0; t < x.count; ++t) {
    const std::span row(reinterpret_cast<float*>(activations) + (first_token + t) * x.width, x.width);
    std::copy_n(x[t], x.width, row.data());
    if constexpr (Rounding == Activations::bf16) {
      for (float& value : row) {
        BF16::Block rounded{};
        BF16::encode(&value, rounded);
        BF16::decode(rounded, &value);
      }
    } else if constexpr (Rounding == Activations::int8) {
      round_to_int8(row, Block);
    }
  }
}

inline size_t activation_bytes(size_t tokens, size_t cols) { return tokens * cols * sizeof(float); }
inline size_t row_scratch_bytes(size_t /*tokens*/, size_t cols) { return round_up(cols, 32) * sizeof(float); }

// Float weights, rounded to Q8_0.
struct Requantised {
  static size_t bytes(size_t rows, size_t cols) { return rows * ceil_div(cols, 32) * sizeof(Q8_0::Block); }

  static void pack(const Matrix& source, size_t begin_row, size_t end_row, std::byte* packed) {
    for (size_t r = begin_row; r < end_row; ++r) {
      auto* blocks = reinterpret_cast<Q8_0::Block*>(packed + bytes(r, source.cols));
      for (size_t i = 0; i < source.cols; i += 32) {
        std::array<float, 32> values{};
        source.format->decode(source.row(r) + source.format->bytes(i),
                              std::span(values).first(std::min(values.size(), source.cols - i)));
        Q8_0::encode(values.data(), *blocks++);
      }
    }
  }

  static constexpr WeightLayout kLayout{bytes, pack};
};

template <bool IsRequantised>
void multiply(const MatmulArgs& args) {
  const Matrix& weights = args.weights;
  const auto* x = reinterpret_cast<const float*>(args.activations);
  auto* row = reinterpret_cast<float*>(args.scratch);
  for (size_t r = 0; r < args.out.width; ++r) {
    if constexpr (IsRequantised) {
      const std::byte* blocks = weights.data + Requantised::bytes(args.first_row + r, weights.cols);
      decode_padded<Q8_0>(reinterpret_cast<const Q8_0::Block*>(blocks), weights.cols, row);
    } else {
      weights.format->decode(weights.row(args.first_row + r), {row, weights.cols});
    }
    for (size_t t = 0; t < args.out.count; ++t) {
      const float product = weights.scale * dot(row, x + t * weights.cols, weights.cols);
      args.out[t][r] = (args.accumulate ? args.out[t][r] : 0) + product;
    }
  }
}

template <class F, Activations Rounding>
constexpr Kernel matmul() {
  constexpr bool kRequantised = Rounding == Activations::int8 && !Quantised<F>;
  Kernel kernel{"matmul", F::kName, Isa::scalar,
                Matmul{1, kRequantised ? &Requantised::kLayout : nullptr, activation_bytes,
                       prepare<Rounding, F::kValues>, row_scratch_bytes, multiply<kRequantised>}};
  kernel.activations = Rounding;
  kernel.on_request = Rounding != Activations::f32;
  return kernel;
}

}  // namespace inferlab::kernels::scalar
