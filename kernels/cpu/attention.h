// Causal attention as two products of the float tile. Per KV head the cache holds f16 panels:
// keys as [panel of positions][dimension][position], and values as [panel of
// dimensions][position][dimension]. Queries that share a KV head go through in tiles, so one pass over the
// cache serves several of them.
#pragma once

#include "kernels/cpu/float_tile.h"
#include "kernels/cpu/rowwise.h"

namespace inferlab::kernels::cpu {

template <class S>
struct AttentionKernel {
  static constexpr size_t kRows = kPanelRows<S>;
  static constexpr size_t kQueries = S::kFloatTokens;

  // Sizes in elements.
  static size_t positions(const AttentionShape& shape) { return round_up(shape.capacity, kRows); }
  static size_t keys_size(const AttentionShape& shape) { return positions(shape) * shape.head_size; }
  static size_t head_stride(const AttentionShape& shape) {
    return keys_size(shape) + positions(shape) * round_up(shape.head_size, kRows);
  }
  // The extra panel keeps rows of scores from falling into one cache set.
  static size_t score_stride(const AttentionShape& shape) { return positions(shape) + kRows; }

  static size_t cache_bytes(const AttentionShape& shape) {
    return shape.kv_heads * head_stride(shape) * sizeof(Half);
  }
  static size_t scratch_bytes(const AttentionShape& shape) {
    return kQueries * (score_stride(shape) + shape.head_size) * sizeof(float);
  }

  [[gnu::flatten]] static void store(const AttentionShape& shape, const Rows& keys, const Rows& values,
                                     size_t position, std::byte* cache) {
    const size_t size = shape.head_size;
    for (size_t head = 0; head < shape.kv_heads; ++head) {
      Half* key_panels = reinterpret_cast<Half*>(cache) + head * head_stride(shape);
      Half* value_panels = key_panels + keys_size(shape);
      for (size_t t = 0; t < keys.count; ++t) {
        const size_t p = position + t;
        each_vector<S>(size, [&](size_t i, auto n) {
          std::array<Half, S::kLanes> key{};
          S::store(key.data(), load_some<S>(keys[t] + head * size + i, n));
          for (size_t j = 0; j < n; ++j) key_panels[(p / kRows * size + i + j) * kRows + p % kRows] = key[j];
          S::store(value_panels + (i / kRows * positions(shape) + p) * kRows + i % kRows,
                   load_some<S>(values[t] + head * size + i, n));
        });
      }
    }
  }

  // Serves T queries, numbered token by token and, within a token, over the heads of the group.
  template <size_t T>
  [[gnu::noinline, gnu::flatten]] static void attend(const AttentionArgs& args, size_t first) {
    const AttentionShape& shape = args.shape;
    const size_t size = shape.head_size;
    const size_t group = shape.heads / shape.kv_heads;
    const size_t stride = score_stride(shape);
    const Half* keys = reinterpret_cast<const Half*>(args.cache) + args.kv_head * head_stride(shape);
    const Half* values = keys + keys_size(shape);
    auto* scores = reinterpret_cast<float*>(args.scratch);
    float* queries = scores + kQueries * stride;
    const auto token = [&](size_t q) { return (first + q) / group; };
    const auto column = [&](size_t q) { return (args.kv_head * group + (first + q) % group) * size; };
    const size_t most_seen = args.position + token(T - 1) + 1;

    const float scale = 1 / std::sqrt(static_cast<float>(size));
    for (size_t q = 0; q < T; ++q) {
      const float* query = args.queries[token(q)] + column(q);
      for (size_t i = 0; i < size; ++i) queries[i * T + q] = query[i] * scale;
    }
    for (size_t p = 0; p < most_seen; p += kRows) {
      std::array<Column<S>, T> sums{};
      multiply_floats<S, T, true>(
          keys + p * size, size, [&](size_t q, size_t i) { return queries[i * T + q]; }, sums.data());
      unroll<T>([&](auto q) { store_column<S>(scores + q * stride + p, kRows, sums[q], false); });
    }

    std::array<float, T> norms{};
    for (size_t q = 0; q < T; ++q) {
      const size_t seen = args.position + token(q) + 1;
      norms[q] = 1 / exponentiate<S>(scores + q * stride, seen);
      std::fill(scores + q * stride + seen, scores + q * stride + most_seen, 0.0F);
    }

    for (size_t i = 0; i < size; i += kRows) {
      std::array<Column<S>, T> sums{};
      multiply_floats<S, T, true>(
          values + i * positions(shape), most_seen,
          [&](size_t q, size_t p) { return scores[q * stride + p]; }, sums.data());
      unroll<T>([&](auto q) {
        store_column<S>(args.out[token(q)] + column(q) + i, size - i,
                        {sums[q][0] * norms[q], sums[q][1] * norms[q]}, false);
      });
    }
  }

  [[gnu::flatten]] static void run(const AttentionArgs& args) {
    const size_t total = args.queries.count * (args.shape.heads / args.shape.kv_heads);
    const size_t step =
        ceil_div(total, ceil_div(total, kQueries));  // 8 queries run faster as 4 + 4 than 6 + 2
    for (size_t first = 0; first < total; first += step) {
      with_constant<kQueries>(std::min(step, total - first), [&](auto n) { attend<n()>(args, first); });
    }
  }

  static constexpr Attention kEntry{cache_bytes, store, scratch_bytes, run};
};

}  // namespace inferlab::kernels::cpu
