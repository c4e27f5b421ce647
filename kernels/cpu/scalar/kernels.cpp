// The scalar kernels. They are what the vector kernels are checked against, so they share no code with them.
#include <numbers>

#include "kernels/cpu/scalar/matmul.h"
#include "kernels/dispatch/registry.h"
#include "kernels/dispatch/table.h"

namespace inferlab::kernels {
namespace scalar {
namespace {

void softmax(const Rows& x) {
  for (size_t t = 0; t < x.count; ++t) {
    const std::span row(x[t], x.width);
    const float peak = std::ranges::max(row);
    double sum = 0;
    for (float& v : row) sum += v = std::exp(v - peak);
    for (float& v : row) v = static_cast<float>(v / sum);
  }
}

void log_sum_exp(const Rows& x, float* out) {
  for (size_t t = 0; t < x.count; ++t) {
    const std::span row(x[t], x.width);
    const float peak = std::ranges::max(row);
    double sum = 0;
    for (const float v : row) sum += std::exp(v - peak);
    out[t] = peak + static_cast<float>(std::log(sum));
  }
}

void soft_cap(const Rows& x, float cap) {
  for (size_t t = 0; t < x.count; ++t) {
    for (float& v : std::span(x[t], x.width)) v = cap * std::tanh(v / cap);
  }
}

// The cache is [position][kv head][key, value][blocks of a head].
template <class F>
struct AttentionOver {
  using Block = F::Block;

  static size_t blocks(const AttentionShape& shape) { return ceil_div(shape.head_size, F::kValues); }
  static size_t key_at(const AttentionShape& shape, size_t position, size_t head) {
    return (position * shape.kv_heads + head) * 2 * blocks(shape);
  }
  static size_t cache_bytes(const AttentionShape& shape) {
    return key_at(shape, shape.capacity, 0) * sizeof(Block);
  }
  static size_t scratch_bytes(const AttentionShape& shape) {
    return (shape.capacity + blocks(shape) * F::kValues) * sizeof(float);
  }

  static void store(const AttentionShape& shape, const Rows& keys, const Rows& values, size_t position,
                    std::byte* cache) {
    const size_t size = shape.head_size;
    for (size_t t = 0; t < keys.count; ++t) {
      for (size_t head = 0; head < shape.kv_heads; ++head) {
        Block* slot = reinterpret_cast<Block*>(cache) + key_at(shape, position + t, head);
        encode_padded<F>(keys[t] + head * size, size, slot);
        encode_padded<F>(values[t] + head * size, size, slot + blocks(shape));
      }
    }
  }

  static void attend(const AttentionArgs& args, size_t token, size_t head) {
    const AttentionShape& shape = args.shape;
    const size_t size = shape.head_size;
    const auto* cache = reinterpret_cast<const Block*>(args.cache);
    const Interval seen = args.seen_by(token);
    const Rows scores{reinterpret_cast<float*>(args.scratch), seen.size() > 0 ? 1U : 0U, seen.size(), 0};
    float* decoded = scores.data + shape.capacity;
    for (size_t p = 0; p < scores.width; ++p) {
      decode_padded<F>(cache + key_at(shape, seen.begin + p, args.kv_head), size, decoded);
      scores.data[p] = dot(args.queries[token] + head * size, decoded, size) * shape.score_scale();
    }
    if (shape.soft_cap > 0) soft_cap(scores, shape.soft_cap);
    if (args.log_sums.data != nullptr) {
      args.log_sums[token][head] = -HUGE_VALF;
      log_sum_exp(scores, &args.log_sums[token][head]);
    }
    softmax(scores);
    float* out = args.out[token] + head * size;
    std::fill_n(out, size, 0.0F);
    for (size_t p = 0; p < scores.width; ++p) {
      decode_padded<F>(cache + key_at(shape, seen.begin + p, args.kv_head) + blocks(shape), size, decoded);
      for (size_t i = 0; i < size; ++i) out[i] += scores.data[p] * decoded[i];
    }
  }

  static void run(const AttentionArgs& args) {
    const size_t group = args.shape.heads / args.shape.kv_heads;
    for (size_t t = 0; t < args.queries.count; ++t) {
      for (size_t head = args.kv_head * group; head < (args.kv_head + 1) * group; ++head)
        attend(args, t, head);
    }
  }

  static constexpr Attention kEntry{cache_bytes, store, scratch_bytes, run};
};

void norm(const Rows& x, const float* gain, const float* bias, float epsilon, const Rows& out) {
  const auto width = static_cast<double>(x.width);
  for (size_t t = 0; t < x.count; ++t) {
    double mean = 0;
    for (size_t i = 0; bias != nullptr && i < x.width; ++i) mean += x[t][i] / width;
    double variance = 0;
    for (size_t i = 0; i < x.width; ++i) variance += (x[t][i] - mean) * (x[t][i] - mean) / width;
    const double scale = 1 / std::sqrt(variance + epsilon);
    for (size_t i = 0; i < x.width; ++i) {
      out[t][i] = static_cast<float>((x[t][i] - mean) * scale * gain[i]) + (bias != nullptr ? bias[i] : 0);
    }
  }
}

void rope(const Rows& x, const Rows& turns, Pairing pairing) {
  const size_t pairs = turns.width / 2;
  const size_t step = pairing == Pairing::neighbours ? 2 : 1;
  const size_t apart = pairing == Pairing::neighbours ? 1 : pairs;
  for (size_t t = 0; t < x.count; ++t) {
    for (float* head = x[t]; head < x[t] + x.width; head += turns.width) {
      for (size_t i = 0; i < pairs * step; i += step) {
        const float cosine = turns[t][i];
        const float sine = turns[t][i + apart];
        const float a = head[i];
        const float b = head[i + apart];
        head[i] = a * cosine - b * sine;
        head[i + apart] = a * sine + b * cosine;
      }
    }
  }
}

void add(const Rows& x, float scale, const Rows& out) {
  for (size_t t = 0; t < x.count; ++t) {
    for (size_t i = 0; i < x.width; ++i) out[t][i] += scale * x[t][i];
  }
}

float silu(float x) { return x / (1 + std::exp(-x)); }
float gelu(float x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi_v<float>) * (x + 0.044715F * x * x * x)));
}

void gate(const Rows& x, Curve curve, const Rows& up) {
  for (size_t t = 0; t < x.count; ++t) {
    for (size_t i = 0; i < x.width; ++i) {
      x[t][i] = (curve == Curve::silu ? silu(x[t][i]) : gelu(x[t][i])) * (up.data != nullptr ? up[t][i] : 1);
    }
  }
}

constexpr auto kTable = [] {
  using enum Activations;
  Table<80> table;
  std::apply(
      [&]<class... F>(F... /*formats*/) {
        ((table.put(matmul<F, f32>()), table.put(matmul<F, bf16>()), table.put(matmul<F, int8>())), ...);
      },
      AllFormats{});
  std::apply(
      [&]<class... F>(F... /*formats*/) {
        (table.put({"attention", F::kName, Isa::scalar, AttentionOver<F>::kEntry}), ...);
      },
      KvFormats{});
  table.put_rowwise(Isa::scalar, {RmsNorm{norm}, LayerNorm{norm}, Rope{rope}, Softmax{softmax},
                                  LogSumExp{log_sum_exp}, SoftCap{soft_cap}, Add{add}, Gate{gate}});
  return table;
}();

}  // namespace
}  // namespace scalar

template <>
constinit const std::span<const Kernel> KernelsFor<Isa::scalar>::table = scalar::kTable.kernels();
template <>
constinit const Probes* const KernelsFor<Isa::scalar>::probes = nullptr;

}  // namespace inferlab::kernels
