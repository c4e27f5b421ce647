// Packing and the outer loops of a matrix product, for an IntTile or a FloatTile.
// Weights are [panel][block], and activations [tile of tokens][block][token].
#pragma once

#include <cstring>

#include "kernels/cpu/vector.h"
#include "kernels/dispatch/kernel.h"

namespace inferlab::kernels::cpu {

template <class Tile>
struct MatmulKernels {
  using S = Tile::Simd;
  using Block = Tile::Format::Block;
  using Packed = Tile::Packed;
  using Unpacked = Tile::Unpacked;
  using Activation = Tile::Activation;

  static constexpr size_t kValues = Tile::Format::kValues;
  static constexpr size_t kRows = kPanelRows<S>;
  static constexpr size_t kTokens = Tile::kTokens;

  // Blocks of a panel that are unpacked at a time. A short stretch overlaps the wait for memory better. A
  // long one, which lives in the L2 cache, breaks the stream of activations up less, and wins on large
  // batches.
  static size_t longest_stretch(size_t tokens) {
    return (tokens < 128 ? 20 << 10 : 144 << 10) / sizeof(Unpacked);
  }

  static size_t packed_bytes(size_t rows, size_t cols) {
    return ceil_div(rows, kRows) * (cols / kValues) * sizeof(Packed);
  }

  // The last panel is filled up with copies of the last row, whose products are dropped.
  [[gnu::flatten]] static void pack(const Matrix& source, size_t begin_row, size_t end_row,
                                    std::byte* packed) {
    const size_t blocks = source.cols / kValues;
    for (size_t first = begin_row; first < end_row; first += kRows) {
      Packed* panel = reinterpret_cast<Packed*>(packed) + first / kRows * blocks;
      std::array<const std::byte*, kRows> rows{};
      for (size_t r = 0; r < kRows; ++r) rows[r] = source.row(std::min(first + r, source.rows - 1));
      for (size_t b = 0; b < blocks; ++b) {
        for (size_t r = 0; r < kRows; ++r) panel[b].set_row(r, reinterpret_cast<const Block*>(rows[r])[b]);
      }
    }
  }

  static size_t activation_bytes(size_t tokens, size_t cols) {
    return round_up(tokens, kTokens) * (cols / kValues) * sizeof(Activation);
  }

  [[gnu::flatten]] static void prepare(const Rows& x, size_t first_token, std::byte* activations) {
    const size_t blocks = x.width / kValues;
    for (size_t i = 0; i < x.count; ++i) {
      const size_t t = first_token + i;
      Activation* out =
          reinterpret_cast<Activation*>(activations) + t / kTokens * kTokens * blocks + t % kTokens;
      for (size_t b = 0; b < blocks; ++b) out[b * kTokens].set(x[i] + b * kValues);
    }
  }

  static size_t scratch_bytes(size_t tokens, size_t /*cols*/) {
    return longest_stretch(tokens) * sizeof(Unpacked) + tokens * sizeof(Column<S>);
  }

  // Multiplies blocks [begin, end) of the panel at `row` with every token. `sums` carries the products
  // from one stretch to the next; the last one writes them out.
  template <class Weights>
  static void multiply_stretch(const MatmulArgs& args, size_t row, const Weights* weights, size_t begin,
                               size_t end, Column<S>* sums) {
    const size_t blocks = args.weights.cols / kValues;
    const auto* x = reinterpret_cast<const Activation*>(args.activations) + begin * kTokens;
    // While this stretch is multiplied the next is fetched, a share with each tile, or unpacking would wait
    // for memory.
    const char* ahead = reinterpret_cast<const char*>(panel_at(args, row) + end);
    const size_t lines =
        Weights::kStreamed ? 0
                           : ceil_div((end - begin) * sizeof(Packed) / 64, ceil_div(args.out.count, kTokens));
    for (size_t t = 0; t < args.out.count; t += kTokens) {
      for (size_t i = 0; i < lines; ++i, ahead += 64) __builtin_prefetch(ahead, 0, 2);
      with_constant<kTokens>(args.out.count - t, [&](auto n) {
        if (begin == 0) unroll<n()>([&](auto i) { sums[t + i] = {}; });
        Tile::template run<n()>(weights, x + t * blocks, end - begin, sums + t);
        if (end < blocks) return;
        for (size_t i = t; i < t + n; ++i) {
          store_column<S>(args.out[i] + row, args.out.width - row, sums[i], args.accumulate);
        }
      });
    }
  }

  static const Packed* panel_at(const MatmulArgs& args, size_t row) {
    return reinterpret_cast<const Packed*>(args.weights.data) +
           (args.first_row + row) / kRows * (args.weights.cols / kValues);
  }

  // For a few tokens: decodes the weights in registers as they stream from memory.
  [[gnu::flatten]] static void gemv(const MatmulArgs& args) {
    for (size_t row = 0; row < args.out.width; row += kRows) {
      multiply_stretch(args, row, panel_at(args, row), 0, args.weights.cols / kValues,
                       reinterpret_cast<Column<S>*>(args.scratch));
    }
  }

  // For many tokens: unpacks each stretch of a panel once.
  [[gnu::flatten]] static void gemm(const MatmulArgs& args) {
    const size_t blocks = args.weights.cols / kValues;
    const size_t stretch = ceil_div(blocks, ceil_div(blocks, longest_stretch(args.out.count)));
    auto* unpacked = reinterpret_cast<Unpacked*>(args.scratch);
    for (size_t row = 0; row < args.out.width; row += kRows) {
      const Packed* panel = panel_at(args, row);
      for (size_t begin = 0; begin < blocks; begin += stretch) {
        const size_t end = std::min(begin + stretch, blocks);
        for (size_t b = begin; b < end; ++b) unpacked[b - begin].set(panel[b]);
        multiply_stretch(args, row, unpacked, begin, end, reinterpret_cast<Column<S>*>(unpacked + stretch));
      }
    }
  }

  [[gnu::flatten]] static void decode(const MatmulArgs& args) {
    auto* unpacked = reinterpret_cast<Unpacked*>(args.scratch);
    for (size_t row = 0; row < args.out.width; row += kRows) {
      const Packed* panel = panel_at(args, row);
      for (size_t b = 0; b < args.weights.cols / kValues; ++b) {
        prefetch_ahead<sizeof(Packed)>(reinterpret_cast<const char*>(panel + b));
        unpacked->set(panel[b]);
        asm volatile("" ::: "memory");  // or all but the last would be dropped
      }
    }
  }

  static constexpr WeightLayout kLayout{kRows, packed_bytes, pack};
  static constexpr Matmul kGemv{&kLayout, activation_bytes, prepare, scratch_bytes, gemv, decode};
  static constexpr Matmul kGemm{&kLayout, activation_bytes, prepare, scratch_bytes, gemm, decode};
};

}  // namespace inferlab::kernels::cpu
