// Causal attention as two products of the float tile. Queries that share a KV head go through in tiles, so
// one pass over the cache serves several of them.
#pragma once

#include "kernels/cpu/float_tile.h"
#include "kernels/cpu/kv_cache.h"
#include "kernels/cpu/rowwise.h"

namespace inferlab::kernels::cpu {

template <class S, class F>
struct AttentionKernel {
  using Cache = KvPanels<S, F>;

  static constexpr size_t kRows = kPanelRows<S>;
  static constexpr size_t kQueries = S::kFloatTokens;

  // The extra panel keeps rows of scores from falling into one cache set.
  static size_t score_stride(const AttentionShape& shape) { return Cache::positions(shape) + kRows; }

  static size_t scratch_bytes(const AttentionShape& shape) {
    return kQueries * (score_stride(shape) + shape.head_size) * sizeof(float);
  }

  [[gnu::flatten]] static void store(const AttentionShape& shape, const Rows& keys, const Rows& values,
                                     size_t position, std::byte* cache) {
    for (size_t head = 0; head < shape.kv_heads; ++head) {
      Cache panels(shape, cache, head);
      const size_t column = head * shape.head_size;
      for (size_t t = 0; t < keys.count; ++t)
        panels.store(position + t, keys[t] + column, values[t] + column);
    }
  }

  // For each of T queries, the sum over k in [begin, end) of column(k) times x(query, k). `first` is where
  // column 0 lies.
  template <size_t T>
  static std::array<Column<S>, T> multiply(const Cache::Element* first, size_t begin, size_t end,
                                           auto&& column, auto&& x) {
    constexpr size_t kStep = 4;
    FloatSums<S, T> sums;
    const auto add = [&](size_t k, auto step) {
      sums.template add<step()>(column(k), [&](size_t q) { return x(q, k); });
    };
    size_t k = begin;
    for (; k + kStep <= end; k += kStep) {
      prefetch_ahead<kStep * kRows * sizeof *first>(first + k * kRows);
      unroll<kStep>([&](auto i) { add(k + i, i); });
    }
#pragma GCC unroll 1
    for (; k < end; ++k) add(k, Constant<0>{});
    std::array<Column<S>, T> out{};
    sums.add_to(out.data());
    return out;
  }

  // Of the positions [begin, end) and the rest of their panels. `queries` is [dimension][kQueries].
  template <size_t T>
  [[gnu::noinline, gnu::flatten]] static void score(const Cache cache, const float* queries, size_t size,
                                                    size_t begin, size_t end, const Rows scores) {
    for (size_t p = begin / kRows * kRows; p < end; p += kRows) {
      const auto sums = multiply<T>(
          cache.key_at(p, 0), 0, size, [&](size_t i) { return cache.keys(p, i); },
          [&](size_t q, size_t i) { return queries[i * kQueries + q]; });
      unroll<T>([&](auto q) { store_column<S>(scores[q] + p, kRows, sums[q], false); });
    }
  }

  // One panel of dimensions, over the positions [begin, end).
  template <size_t T>
  [[gnu::noinline, gnu::flatten]] static void weigh(const Cache cache, size_t dimension, size_t begin,
                                                    size_t end, const Rows scores, Column<S>* out) {
    const auto sums = multiply<T>(
        cache.value_at(dimension, 0), begin, end, [&](size_t p) { return cache.values(dimension, p); },
        [&](size_t q, size_t p) { return scores[q][p]; });
    unroll<T>([&](auto q) { out[q] = sums[q]; });
  }

  // Serves `count` queries, numbered token by token and, within a token, over the heads of the group.
  static void attend(const AttentionArgs& args, size_t first, size_t count) {
    const AttentionShape& shape = args.shape;
    const size_t size = shape.head_size;
    const size_t group = shape.heads / shape.kv_heads;
    const Cache cache(shape, args.cache, args.kv_head);
    const Rows scores{reinterpret_cast<float*>(args.scratch), count, 0, score_stride(shape)};
    float* queries = scores[kQueries];
    const auto token = [&](size_t q) { return (first + q) / group; };
    const auto column = [&](size_t q) { return (args.kv_head * group + (first + q) % group) * size; };
    const size_t begin = shape.first_seen(args.position + token(0));
    const size_t end = args.position + token(count - 1) + 1;

    const float scale = shape.score_scale();
    for (size_t q = 0; q < count; ++q) {
      const float* query = args.queries[token(q)] + column(q);
      for (size_t i = 0; i < size; ++i) queries[i * kQueries + q] = query[i] * scale;
    }
    with_constant<kQueries>(count, [&](auto n) { score<n()>(cache, queries, size, begin, end, scores); });

    std::array<float, kQueries> norms{};
    for (size_t q = 0; q < count; ++q) {
      const size_t position = args.position + token(q);
      const Rows seen = scores.slice(q, q + 1).columns(shape.first_seen(position), position + 1);
      if (shape.soft_cap > 0) soft_cap<S>(seen, shape.soft_cap);
      norms[q] = 1 / exponentiate<S>(seen.data, seen.width);
      std::fill(scores[q] + begin, seen.data, 0.0F);
      std::fill(seen.data + seen.width, scores[q] + end, 0.0F);
    }

    std::array<Column<S>, kQueries> sums;  // weigh fills them
    for (size_t i = 0; i < size; i += kRows) {
      with_constant<kQueries>(count, [&](auto n) { weigh<n()>(cache, i, begin, end, scores, sums.data()); });
      for (size_t q = 0; q < count; ++q) {
        store_column<S>(args.out[token(q)] + column(q) + i, size - i,
                        {sums[q][0] * norms[q], sums[q][1] * norms[q]}, false);
      }
    }
  }

  [[gnu::flatten]] static void run(const AttentionArgs& args) {
    const size_t total = args.queries.count * (args.shape.heads / args.shape.kv_heads);
    // Even tiles: 8 queries run faster as 4 + 4 than as 6 + 2.
    const size_t step = ceil_div(total, ceil_div(total, kQueries));
    for (size_t first = 0; first < total; first += step) attend(args, first, std::min(step, total - first));
  }

  static constexpr Attention kEntry{Cache::bytes, store, scratch_bytes, run};
};

}  // namespace inferlab::kernels::cpu
