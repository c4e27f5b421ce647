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
  static constexpr size_t kLanes = kRows / 2;

  template <class Format>
  using Blocks = std::array<const typename Format::Block*, kLanes>;

  static size_t bytes(size_t rows, size_t cols) {
    return ceil_div(rows, kRows) * ceil_div(cols, Panel::kValues) * sizeof(Panel);
  }

  static void pack_half(Panel& panel, size_t half, const Blocks<F>& blocks) {
    using Own = Panel::Format;
    if constexpr (std::is_same_v<F, Own>) {
      panel.pack(half, blocks);
    } else {
      std::array<typename Own::Block, kLanes> rounded{};
      Blocks<Own> places{};
      for (size_t r = 0; r < kLanes; ++r) {
        std::array<float, Panel::kValues> values;  // filled below
        for (size_t i = 0; i < values.size(); ++i) F::decode(blocks[r][i], &values[i]);
        Own::encode(values.data(), rounded[r]);
        places[r] = &rounded[r];
      }
      panel.pack(half, places);
    }
  }

  // The last panel is filled up with copies of the last row, whose products are dropped.
  [[gnu::flatten]] static void pack(const Matrix& source, size_t begin_row, size_t end_row,
                                    std::byte* packed) {
    constexpr size_t kSize = Panel::kValues / F::kValues;
    const size_t count = source.cols / F::kValues;
    std::array<std::array<typename F::Block, kSize>, kLanes> padded{};
    for (size_t first = begin_row; first < round_up(end_row, kRows); first += kLanes) {
      auto* panel = reinterpret_cast<Panel*>(packed + bytes(first / kRows * kRows, source.cols));
      Blocks<F> blocks{};
      for (size_t r = 0; r < kLanes; ++r) {
        blocks[r] = reinterpret_cast<const F::Block*>(source.row(std::min(first + r, source.rows - 1)));
      }
      // These rows are read side by side, so the next ones are asked for in order.
      const auto* next = blocks.back() + count;
      for (size_t at = 0; at < count; at += kSize, next += kLanes * kSize) {
        prefetch_ahead<sizeof padded>(next);
        for (size_t r = 0; kSize > 1 && count - at < kSize && r < kLanes; ++r) {
          std::copy_n(blocks[r], count - at, padded[r].data());
          blocks[r] = padded[r].data();
        }
        pack_half(*panel++, first / kLanes % 2, blocks);
        for (const auto*& block : blocks) block += kSize;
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
