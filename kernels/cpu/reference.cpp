// The scalar kernels: plain loops over decoded weights and f32 activations. They are what the vector
// kernels are checked against, so they share no code with them.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/dispatch/registry.h"
#include "kernels/formats/all.h"

namespace inferlab::kernels {
namespace {

// Eight partial sums keep the rounding error small and the additions independent.
float dot(const float* a, const float* b, size_t n) {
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

size_t activation_bytes(size_t tokens, size_t cols) { return tokens * cols * sizeof(float); }
size_t matmul_scratch_bytes(size_t /*tokens*/, size_t cols) { return cols * sizeof(float); }

void copy_activations(const Rows& x, size_t first_token, std::byte* activations) {
  for (size_t t = 0; t < x.count; ++t) {
    std::memcpy(activations + activation_bytes(first_token + t, x.width), x[t], x.width * sizeof(float));
  }
}

void matmul(const MatmulArgs& args) {
  const size_t cols = args.weights.cols;
  const auto* x = reinterpret_cast<const float*>(args.activations);
  auto* row = reinterpret_cast<float*>(args.scratch);
  for (size_t r = 0; r < args.out.width; ++r) {
    args.weights.format->decode(args.weights.row(args.first_row + r), {row, cols});
    for (size_t t = 0; t < args.out.count; ++t) {
      args.out[t][r] = (args.accumulate ? args.out[t][r] : 0) + dot(row, x + t * cols, cols);
    }
  }
}

void softmax(const Rows& x) {
  for (size_t t = 0; t < x.count; ++t) {
    const std::span row(x[t], x.width);
    const float peak = std::ranges::max(row);
    double sum = 0;
    for (float& v : row) sum += v = std::exp(v - peak);
    for (float& v : row) v = static_cast<float>(v / sum);
  }
}

// The cache is [position][key, value][kv head][head size].
size_t cache_row(const AttentionShape& shape) { return shape.kv_heads * shape.head_size; }
size_t cache_bytes(const AttentionShape& shape) {
  return shape.capacity * 2 * cache_row(shape) * sizeof(Half);
}
size_t attention_scratch_bytes(const AttentionShape& shape) {
  return (shape.capacity + shape.head_size) * sizeof(float);
}

void store(const AttentionShape& shape, const Rows& keys, const Rows& values, size_t position,
           std::byte* cache) {
  const size_t width = cache_row(shape);
  for (size_t t = 0; t < keys.count; ++t) {
    Half* slot = reinterpret_cast<Half*>(cache) + (position + t) * 2 * width;
    std::transform(keys[t], keys[t] + width, slot, to_half);
    std::transform(values[t], values[t] + width, slot + width, to_half);
  }
}

void attention(const AttentionArgs& args) {
  const size_t size = args.shape.head_size;
  const size_t width = cache_row(args.shape);
  const size_t group = args.shape.heads / args.shape.kv_heads;
  const Half* keys = reinterpret_cast<const Half*>(args.cache) + args.kv_head * size;
  const Half* values = keys + width;
  auto* key = reinterpret_cast<float*>(args.scratch);
  float* scores = key + size;
  for (size_t t = 0; t < args.queries.count; ++t) {
    const size_t seen = args.position + t + 1;
    for (size_t head = args.kv_head * group; head < (args.kv_head + 1) * group; ++head) {
      for (size_t p = 0; p < seen; ++p) {
        for (size_t i = 0; i < size; ++i) key[i] = to_float(keys[p * 2 * width + i]);
        scores[p] = dot(args.queries[t] + head * size, key, size) / std::sqrt(static_cast<float>(size));
      }
      softmax({scores, 1, seen, seen});
      float* out = args.out[t] + head * size;
      std::fill_n(out, size, 0.0F);
      for (size_t p = 0; p < seen; ++p) {
        for (size_t i = 0; i < size; ++i) out[i] += scores[p] * to_float(values[p * 2 * width + i]);
      }
    }
  }
}

void rms_norm(const Rows& x, const float* gain, float epsilon, const Rows& out) {
  for (size_t t = 0; t < x.count; ++t) {
    const float scale = 1 / std::sqrt(dot(x[t], x[t], x.width) / static_cast<float>(x.width) + epsilon);
    for (size_t i = 0; i < x.width; ++i) out[t][i] = x[t][i] * scale * gain[i];
  }
}

void rope(const Rows& x, const Rows& turns) {
  for (size_t t = 0; t < x.count; ++t) {
    for (size_t i = 0; i < x.width; i += 2) {
      const float cosine = turns[t][i % turns.width];
      const float sine = turns[t][i % turns.width + 1];
      const float a = x[t][i];
      const float b = x[t][i + 1];
      x[t][i] = a * cosine - b * sine;
      x[t][i + 1] = a * sine + b * cosine;
    }
  }
}

void swiglu(const Rows& gate, const Rows& up) {
  for (size_t t = 0; t < gate.count; ++t) {
    for (size_t i = 0; i < gate.width; ++i) gate[t][i] = gate[t][i] / (1 + std::exp(-gate[t][i])) * up[t][i];
  }
}

constexpr Matmul kMatmul{nullptr, activation_bytes, copy_activations, matmul_scratch_bytes, matmul};

constexpr auto kKernels = std::apply(
    []<class... F>(F...) {
      return std::array{
          Kernel{"matmul", F::kName, Isa::scalar, kMatmul}...,
          Kernel{"attention", F16::kName, Isa::scalar,
                 Attention{cache_bytes, store, attention_scratch_bytes, attention}},
          Kernel{"rms_norm", F32::kName, Isa::scalar, RmsNorm{rms_norm}},
          Kernel{"rope", F32::kName, Isa::scalar, Rope{rope}},
          Kernel{"softmax", F32::kName, Isa::scalar, Softmax{softmax}},
          Kernel{"swiglu", F32::kName, Isa::scalar, Swiglu{swiglu}},
      };
    },
    AllFormats{});

}  // namespace

template <>
constinit const std::span<const Kernel> KernelsFor<Isa::scalar>::table = kKernels;
template <>
constinit const Probes* const KernelsFor<Isa::scalar>::probes = nullptr;

}  // namespace inferlab::kernels
