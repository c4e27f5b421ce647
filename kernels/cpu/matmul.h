// The outer loops of a matrix product, for an IntTile or a FloatTile.
#pragma once

#include "kernels/cpu/lookahead.h"
#include "kernels/cpu/packing.h"

namespace inferlab::kernels::cpu {

template <class S, class Loop, class Packed>
struct MatmulLoops {
  using Unpacked = Loop::Unpacked;
  using Activation = Loop::Activation;

  static constexpr size_t kRows = kPanelRows<S>;
  static constexpr size_t kTokens = Loop::kTokens;

  static size_t blocks_in(const MatmulArgs& args) { return ceil_div(args.weights.cols, Packed::kValues); }

  static const Packed* panel_at(const MatmulArgs& args, size_t row) {
    return reinterpret_cast<const Packed*>(args.weights.data) +
           (args.first_row + row) / kRows * blocks_in(args);
  }

  // Blocks of a panel that are unpacked at a time. They stay in the L1 cache while the tokens stream past.
  static constexpr size_t kStretch = std::max<size_t>(1, (21 << 10) / sizeof(Unpacked));

  // Panels that take turns on a stretch's activations, which then come from the L2 cache.
  static constexpr size_t kPanels = 4;

  static size_t scratch_bytes(size_t tokens, size_t /*cols*/) {
    return kStretch * sizeof(Unpacked) + kPanels * round_up(tokens, kTokens) * sizeof(Column<S>);
  }

  static void store_tile(const MatmulArgs& args, size_t row, size_t first_token, const Column<S>* sums) {
    const float scale = args.weights.scale;
    for (size_t i = 0; i < std::min(kTokens, args.out.count - first_token); ++i) {
      store_column<S>(args.out[first_token + i] + row, args.out.width - row,
                      {sums[i][0] * scale, sums[i][1] * scale}, args.accumulate);
    }
  }

  // For a few tokens: decodes the weights in registers as they stream from memory.
  [[gnu::flatten]] static void gemv(const MatmulArgs& args) {
    const size_t blocks = blocks_in(args);
    const auto* x = reinterpret_cast<const Activation*>(args.activations);
    auto* sums = reinterpret_cast<Column<S>*>(args.scratch);
    const size_t tokens = args.out.count;
    const size_t tiles = ceil_div(tokens, kTokens);
    for (size_t row = 0; row < args.out.width; row += kRows) {
      const Packed* panel = panel_at(args, row);
      const char* stream = reinterpret_cast<const char*>(tiles > 1 ? panel + blocks : panel) + kLookahead;
      for (size_t t = 0; t < tokens; t += kTokens) {
        // A pass takes the time of its tokens, and of about one more for decoding.
        const size_t pace = ceil_div(kCacheLine * (std::min(kTokens, tokens - t) + 1), tokens + tiles);
        with_constant<kTokens>(tokens - t, [&](auto n) {
          unroll<n()>([&](auto i) { sums[i] = {}; });
          Loop::template run<n()>(panel, x + t * blocks, blocks, sums, WeightsAhead{stream, pace});
        });
        stream += blocks * sizeof(Packed) * pace / kCacheLine;
        store_tile(args, row, t, sums);
      }
    }
  }

  // Multiplies blocks [begin, end) of the panel at `row` with every token. `sums` carries the products
  // from one stretch to the next; the last one writes them out. `upcoming` is the stretch that follows.
  static void multiply_stretch(const MatmulArgs& args, size_t row, const Unpacked* weights, size_t begin,
                               size_t end, const Packed* upcoming, Column<S>* sums) {
    const size_t blocks = blocks_in(args);
    const auto* x = reinterpret_cast<const Activation*>(args.activations) + begin * kTokens;
    // While this stretch is multiplied the next is fetched, a share with each tile, or unpacking would wait
    // for memory.
    const char* ahead = reinterpret_cast<const char*>(upcoming);
    const size_t lines =
        ceil_div((end - begin) * sizeof(Packed) / kCacheLine, ceil_div(args.out.count, kTokens));
    for (size_t t = 0; t < args.out.count; t += kTokens) {
      for (size_t i = 0; i < lines; ++i, ahead += kCacheLine) prefetch<1>(ahead);
      if (begin == 0) unroll<kTokens>([&](auto i) { sums[t + i] = {}; });
      if (end == blocks) prefetch_rows(args.out.slice(t, t + kTokens).columns(row, row + kRows));
      const ActivationsAhead next{reinterpret_cast<const char*>(x + (t + 2 * kTokens) * blocks)};
      // Two widths keep the code small. The last tile's spare tokens hold anything, and are dropped.
      if (args.out.count - t > 2) {
        Loop::template run<kTokens>(weights, x + t * blocks, end - begin, sums + t, next);
      } else {
        Loop::template run<2>(weights, x + t * blocks, end - begin, sums + t, next);
      }
      if (end == blocks) store_tile(args, row, t, sums + t);
    }
  }

  [[gnu::noinline, gnu::flatten]] static void unpack(const Packed* __restrict packed, size_t blocks,
                                                     Unpacked* __restrict out) {
    for (size_t b = 0; b < blocks; ++b) out[b].set(packed[b]);
  }

  static const Unpacked* ready(const Packed* packed, size_t blocks, Unpacked* scratch) {
    if constexpr (std::is_same_v<Packed, Unpacked>) {
      return packed;
    } else {
      unpack(packed, blocks, scratch);
      return scratch;
    }
  }

  // For many tokens: unpacks each stretch of a panel once.
  [[gnu::flatten]] static void gemm(const MatmulArgs& args) {
    const size_t blocks = blocks_in(args);
    const size_t stretch = ceil_div(blocks, ceil_div(blocks, kStretch));
    auto* unpacked = reinterpret_cast<Unpacked*>(args.scratch);
    auto* sums = reinterpret_cast<Column<S>*>(unpacked + stretch);
    for (size_t first = 0; first < args.out.width; first += kPanels * kRows) {
      const size_t panels = std::min(kPanels, ceil_div(args.out.width - first, kRows));
      for (size_t begin = 0; begin < blocks; begin += stretch) {
        const size_t end = std::min(begin + stretch, blocks);
        for (size_t i = 0; i < panels; ++i) {
          const size_t row = first + i * kRows;
          const Packed* upcoming = i + 1 < panels ? panel_at(args, row + kRows) + begin
                                                  : panel_at(args, end < blocks ? first : row) + end;
          multiply_stretch(args, row, ready(panel_at(args, row) + begin, end - begin, unpacked), begin, end,
                           upcoming, sums + i * round_up(args.out.count, kTokens));
        }
      }
    }
  }

  [[gnu::flatten]] static void decode(const MatmulArgs& args) {
    for (size_t row = 0; row < args.out.width; row += kRows) {
      const Packed* panel = panel_at(args, row);
      for (size_t b = 0; b < blocks_in(args); ++b) {
        prefetch_ahead<sizeof(Packed)>(panel + b);
        unpack(panel + b, 1, reinterpret_cast<Unpacked*>(args.scratch));
      }
    }
  }
};

// The kernel for weights of format F.
template <class F, class Tile, bool Streamed>
constexpr Matmul matmul() {
  using Loop = std::conditional_t<Streamed, typename Tile::Loop, typename Tile::BatchLoop>;
  using Loops = MatmulLoops<typename Tile::Simd, Loop, typename Tile::Packed>;
  using Input = ActivationLayout<Loop, Tile::kRounding>;
  Matmul kernel{.row_step = Loops::kRows,
                .layout = &PanelLayout<typename Tile::Packed, F>::kLayout,
                .activation_bytes = Input::bytes,
                .prepare = Input::prepare,
                .scratch_bytes = Loops::scratch_bytes,
                .run = nullptr,
                .decode = Loops::decode};
  if constexpr (Streamed) {
    kernel.run = Loops::gemv;
  } else {
    kernel.run = Loops::gemm;
  }
  if constexpr (requires { typename Tile::Dot; }) kernel.int8_peak = Tile::Dot::kPeak;
  return kernel;
}

}  // namespace inferlab::kernels::cpu
