// Causal attention as two products of the float tile. Queries that share a KV head go through in tiles, and
// the cache in stretches: one that has come from memory serves many tiles, and its scores stay in the L1
// cache.
#pragma once

#include "kernels/cpu/float_tile.h"
#include "kernels/cpu/kv_cache.h"
#include "kernels/cpu/running_softmax.h"

namespace inferlab::kernels::cpu {

template <class S, class F>
struct AttentionKernel {
  using Cache = KvPanels<S, F>;

  static constexpr size_t kRows = kPanelRows<S>;
  static constexpr size_t kQueries = S::kFloatTokens;
  static constexpr size_t kTiles = 12;  // that share a stretch
  static constexpr size_t kStretch = Cache::kStretch;

  // Of the positions in a stretch. The extra panel keeps the rows from falling into one cache set.
  using Scores = std::array<std::array<float, kStretch + kRows>, kQueries>;

  // Queries are numbered token by token and, within a token, over the heads of the group.
  struct Tile {
    struct Query {
      size_t token;
      size_t head;
      Interval seen;
      RunningSoftmax<S> softmax;
    };

    std::array<Query, kQueries> queries;
    size_t count;
    Rows scaled;      // the queries' values
    Column<S>* sums;  // [panel of dimensions][kQueries]

    [[nodiscard]] Interval seen() const { return {queries[0].seen.begin, queries[count - 1].seen.end}; }
  };

  static size_t tile_floats(const AttentionShape& shape) {
    return kQueries * round_up(shape.head_size, kRows);
  }
  static size_t scratch_bytes(const AttentionShape& shape) {
    return sizeof(Scores) + 2 * kTiles * tile_floats(shape) * sizeof(float);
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

  // For each of T queries, the sum over k in [0, count) of column(k) times x(query, k). `first` is where
  // column 0 lies.
  template <size_t T>
  static FloatSums<S, T> multiply(const Cache::Element* first, size_t count, auto&& column, auto&& x) {
    constexpr size_t kStep = 4;
    FloatSums<S, T> sums;
    const auto add = [&](size_t k, auto step) {
      sums.template add<step()>(column(k), [&](size_t q) { return x(q, k); });
    };
    size_t k = 0;
    for (; k + kStep <= count; k += kStep) {
      prefetch_ahead<kStep * kRows * sizeof *first>(first + k * kRows);
      unroll<kStep>([&](auto i) { add(k + i, i); });
    }
#pragma GCC unroll 1
    for (; k < count; ++k) add(k, Constant<0>{});
    return sums;
  }

  // The positions begin with a panel, and the rest of their last panel is scored too.
  template <size_t T>
  [[gnu::noinline, gnu::flatten]] static void score(const Cache cache, const Rows queries, Interval positions,
                                                    Scores& scores) {
    for (size_t p = positions.begin; p < positions.end; p += kRows) {
      const auto sums = multiply<T>(
          cache.key_at(p, 0), queries.width, [&](size_t i) { return cache.keys(p, i); },
          [&](size_t q, size_t i) { return queries[q][i]; });
      sums.each([&](size_t q, size_t half, auto sum) {
        S::store(&scores[q][p - positions.begin + half * S::kLanes], sum);
      });
    }
  }

  // Score `skipped` is that of the first of the positions.
  template <size_t T>
  [[gnu::noinline, gnu::flatten]] static void weigh(const Cache cache, Interval positions,
                                                    const Scores& scores, size_t skipped, const Tile& tile) {
    const size_t first = positions.begin;
    Column<S>* out = tile.sums;
    for (size_t i = 0; i < tile.scaled.width; i += kRows, out += kQueries) {
      const auto sums = multiply<T>(
          cache.value_at(i, first), positions.size(), [&](size_t p) { return cache.values(i, first, p); },
          [&](size_t q, size_t p) { return scores[q][skipped + p]; });
      sums.each([&](size_t q, size_t half, auto sum) {
        out[q][half] = S::fma(out[q][half], S::splat(tile.queries[q].softmax.fade), sum);
      });
    }
  }

  static void start(const AttentionArgs& args, size_t first, size_t count, float* memory, Tile& tile) {
    const AttentionShape& shape = args.shape;
    const size_t size = shape.head_size;
    const size_t group = shape.heads / shape.kv_heads;
    const float scale = shape.score_scale();
    tile.count = count;
    tile.scaled = {memory, count, size, size};
    tile.sums = reinterpret_cast<Column<S>*>(memory + tile_floats(shape));
    std::fill_n(memory + tile_floats(shape), tile_floats(shape), 0.0F);
    for (size_t q = 0; q < count; ++q) {
      const size_t token = (first + q) / group;
      const size_t head = args.kv_head * group + (first + q) % group;
      tile.queries[q] = {token, head, args.seen_by(token), RunningSoftmax<S>::empty()};
      const float* query = args.queries[token] + head * size;
      fill_row<S>(tile.scaled[q], size, [&](auto at) { return at(query) * scale; });
    }
  }

  static void attend(const AttentionArgs& args, Interval stretch, Scores& scores, Tile& tile) {
    const Interval seen = tile.seen().within(stretch);
    if (seen.size() == 0) return;
    const Cache cache(args.shape, args.cache, args.kv_head);
    const Interval scored{seen.begin / kRows * kRows, seen.end};
    with_constant<kQueries>(tile.count, [&](auto n) { score<n()>(cache, tile.scaled, scored, scores); });

    const Rows rows{scores[0].data(), tile.count, round_up(scored.size(), S::kLanes), scores[0].size()};
    const auto own = [&](size_t q) {
      const Interval positions = tile.queries[q].seen.within(seen);
      return Interval{positions.begin - scored.begin, positions.end - scored.begin};
    };
    if (args.shape.soft_cap > 0) soft_cap<S>(rows, args.shape.soft_cap);
    // Two loops, so that no query waits for its own peak.
    for (size_t q = 0; q < tile.count; ++q) tile.queries[q].softmax.find_peak(rows[q], rows.width, own(q));
    for (size_t q = 0; q < tile.count; ++q) tile.queries[q].softmax.exponentiate(rows[q], rows.width, own(q));
    with_constant<kQueries>(
        tile.count, [&](auto n) { weigh<n()>(cache, seen, scores, seen.begin - scored.begin, tile); });
  }

  static void finish(const AttentionArgs& args, const Tile& tile) {
    const size_t size = args.shape.head_size;
    for (size_t q = 0; q < tile.count; ++q) {
      const auto& [token, head, seen, softmax] = tile.queries[q];
      const float norm = seen.size() > 0 ? 1 / softmax.total : 0;
      for (size_t i = 0; i < size; i += kRows) {
        const Column<S>& sums = tile.sums[i / kRows * kQueries + q];
        store_column<S>(args.out[token] + head * size + i, size - i, {sums[0] * norm, sums[1] * norm}, false);
      }
      if (args.log_sums.data != nullptr) args.log_sums[token][head] = softmax.peak + std::log(softmax.total);
    }
  }

  [[gnu::flatten]] static void run(const AttentionArgs& args) {
    const size_t group = args.shape.heads / args.shape.kv_heads;
    const size_t total = args.queries.count * group;
    const size_t width = group * args.shape.head_size;
    // Even tiles: 8 queries run faster as 4 + 4 than as 6 + 2.
    const size_t step = ceil_div(total, ceil_div(total, kQueries));
    auto& scores = *reinterpret_cast<Scores*>(args.scratch);
    auto* memory = reinterpret_cast<float*>(args.scratch + sizeof scores);
    std::array<Tile, kTiles> tiles;  // start fills them
    for (size_t first = 0; first < total;) {
      const size_t last_token = (std::min(total, first + kTiles * step) - 1) / group;
      for (const Rows& rows : {args.queries, args.out}) {
        prefetch_rows(rows.slice(first / group, last_token + 1)
                          .columns(args.kv_head * width, (args.kv_head + 1) * width));
      }
      size_t count = 0;
      for (; count < kTiles && first < total; ++count, first += step) {
        start(args, first, std::min(step, total - first), memory + 2 * count * tile_floats(args.shape),
              tiles[count]);
      }
      const size_t end = tiles[count - 1].seen().end;
      for (size_t p = tiles[0].seen().begin / kStretch * kStretch; p < end; p += kStretch) {
        for (size_t i = 0; i < count; ++i) attend(args, {p, p + kStretch}, scores, tiles[i]);
      }
      for (size_t i = 0; i < count; ++i) finish(args, tiles[i]);
    }
  }

  static constexpr Attention kEntry{Cache::bytes, store, scratch_bytes, run};
};

}  // namespace inferlab::kernels::cpu
