// The layouts of a product's operands: weights are [panel][block], and activations [tile of
// tokens][block][token]. A row's last block is filled up with zeros.
#pragma once

#include "kernels/cpu/lookahead.h"
#include "kernels/cpu/vector.h"
#include "kernels/dispatch/kernel.h"

namespace inferlab::kernels::cpu {

// Calls body(index, block) for each block of Size elements in a row.
template <size_t Size, class Element>
void each_block(const Element* row, size_t count, auto&& body) {
  std::array<Element, Size> last;  // filled when it is needed
  for (size_t b = 0; b * Size < count; ++b) {
    const Element* block = row + b * Size;
    if (count - b * Size < Size) [[unlikely]] {
      last = {};
      std::copy(block, row + count, last.data());
      block = last.data();
    }
    body(b, block);
  }
}

// Weights of format F, which are rounded to the panel's format if that is another.
template <class Panel, class F>
struct PanelLayout {
  static constexpr size_t kRows = Panel::kRows;

  static size_t bytes(size_t rows, size_t cols) {
    return ceil_div(rows, kRows) * ceil_div(cols, Panel::kValues) * sizeof(Panel);
  }

  static void set_row(Panel& panel, size_t row, const F::Block* source) {
    if constexpr (std::is_same_v<F, typename Panel::Format>) {
      panel.set_row(row, source);
    } else {
      std::array<float, Panel::kValues> values;  // filled below
      for (size_t i = 0; i < values.size(); ++i) F::decode(source[i], &values[i]);
      typename Panel::Format::Block block{};
      Panel::Format::encode(values.data(), block);
      panel.set_row(row, &block);
    }
  }

  // The last panel is filled up with copies of the last row, whose products are dropped.
  [[gnu::flatten]] static void pack(const Matrix& source, size_t begin_row, size_t end_row,
                                    std::byte* packed) {
    constexpr size_t kSize = Panel::kValues / F::kValues;
    constexpr size_t kStretch = kSize * ceil_div(16 << 10, sizeof(Panel));  // its panels stay in the L1 cache
    const size_t count = source.cols / F::kValues;
    for (size_t first = begin_row; first < end_row; first += kRows) {
      // The rows are read in pieces, so the next panel's are asked for in order.
      const auto* next = reinterpret_cast<const F::Block*>(source.row(first + kRows));
      for (size_t at = 0; at < count; at += kStretch) {
        Panel* panels = reinterpret_cast<Panel*>(packed + bytes(first, source.cols)) + at / kSize;
        for (size_t r = 0; r < kRows; ++r) {
          const auto* row =
              reinterpret_cast<const F::Block*>(source.row(std::min(first + r, source.rows - 1)));
          each_block<kSize>(row + at, std::min(kStretch, count - at), [&](size_t b, const F::Block* block) {
            prefetch_ahead<kSize * sizeof *block>(std::exchange(next, next + kSize));
            set_row(panels[b], r, block);
          });
        }
      }
    }
  }

  static constexpr WeightLayout kLayout{bytes, pack};
};

template <class Loop, auto Rounding>
struct ActivationLayout {
  using Activation = Loop::Activation;

  static constexpr size_t kTokens = Loop::kTokens;

  static size_t bytes(size_t tokens, size_t cols) {
    return round_up(tokens, kTokens) * ceil_div(cols, Activation::kValues) * sizeof(Activation);
  }

  [[gnu::flatten]] static void prepare(const Rows& x, size_t first_token, std::byte* activations) {
    for (size_t i = 0; i < x.count; ++i) {
      const size_t t = first_token + i;
      auto* out = reinterpret_cast<Activation*>(activations + bytes(t - t % kTokens, x.width)) + t % kTokens;
      each_block<Activation::kValues>(x[i], x.width, [&](size_t b, const float* block) {
        out[b * kTokens].template set<Rounding>(block);
      });
    }
  }
};

}  // namespace inferlab::kernels::cpu
