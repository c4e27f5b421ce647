// One KV head's cache, as panels: keys are [panel of positions][dimension][position], and values [stretch of
// positions][panel of dimensions][position][dimension]. Q8_0's scales follow, as [32 dimensions][position].
#pragma once

#include "kernels/cpu/elements.h"
#include "kernels/cpu/packing.h"

namespace inferlab::kernels::cpu {

template <class S, class F>
class KvPanels {
 public:
  using Element = std::conditional_t<Quantised<F>, int8_t, typename F::Block>;

  static constexpr size_t kRows = kPanelRows<S>;
  static constexpr size_t kStretch = Attention::kStretch;

  static size_t positions(const AttentionShape& shape) { return round_up(shape.capacity, kRows); }
  static size_t bytes(const AttentionShape& shape) { return shape.kv_heads * head_bytes(shape); }

  KvPanels(const AttentionShape& shape, const std::byte* cache, size_t head)
      : size_(shape.head_size),
        positions_(positions(shape)),
        keys_(reinterpret_cast<Element*>(const_cast<std::byte*>(cache) + head * head_bytes(shape))),
        values_(keys_ + positions_ * size_),
        key_scales_(reinterpret_cast<float*>(values_ + positions_ * round_up(size_, kRows))),
        value_scales_(key_scales_ + scales(shape)) {}

  void store(size_t position, const float* key, const float* value) {
    encode(key, key_scales_ + position, [&](size_t i, const Element* elements, size_t n) {
      for (size_t j = 0; j < n; ++j) key_at(position / kRows * kRows, i + j)[position % kRows] = elements[j];
    });
    encode(value, value_scales_ + position, [&](size_t i, const Element* elements, size_t n) {
      for (size_t j = 0; j < n; j += kRows) std::copy_n(elements + j, kRows, value_at(i + j, position));
    });
  }

  // Each takes the first row of a panel, and a column of it.
  [[nodiscard]] Element* key_at(size_t position, size_t dimension) const {
    return keys_ + position * size_ + dimension * kRows;
  }
  [[nodiscard]] Element* value_at(size_t dimension, size_t position) const {
    const size_t first = position / kStretch * kStretch;
    return values_ + first * round_up(size_, kRows) + dimension * std::min(kStretch, positions_ - first) +
           (position - first) * kRows;
  }
  [[nodiscard]] Column<S> keys(size_t position, size_t dimension) const {
    const float* scale = key_scales_ + dimension / 32 * positions_ + position;
    return column(key_at(position, dimension), [&](size_t lane) { return S::load(scale + lane); });
  }
  // Those of position first + i, which is in the same stretch.
  [[nodiscard]] Column<S> values(size_t dimension, size_t first, size_t i) const {
    const float* scale = value_scales_ + dimension / 32 * positions_ + first + i;
    return column(value_at(dimension, first) + i * kRows, [&](size_t /*lane*/) { return S::splat(*scale); });
  }

 private:
  static size_t scales(const AttentionShape& shape) {
    return Quantised<F> ? ceil_div(shape.head_size, 32) * positions(shape) : 0;
  }
  static size_t head_bytes(const AttentionShape& shape) {
    return positions(shape) * (shape.head_size + round_up(shape.head_size, kRows)) * sizeof(Element) +
           2 * scales(shape) * sizeof(float);
  }

  static Column<S> column(const Element* p, auto&& scale) {
    const Column<S> x{load_floats<S>(p), load_floats<S>(p + S::kLanes)};
    if constexpr (Quantised<F>) return {x[0] * scale(0), x[1] * scale(S::kLanes)};
    return x;
  }

  // Calls put(first dimension, 32 elements, how many of them count) along a head.
  void encode(const float* head, float* scale, auto&& put) const {
    each_block<32>(head, size_, [&](size_t b, const float* x) {
      std::array<Element, 32> elements;  // filled below
      if constexpr (Quantised<F>) {
        typename F::Block block{};
        F::encode(x, block);
        elements = block.codes.bytes;
        scale[b * positions_] = to_float(block.d);
      } else {
        for (size_t i = 0; i < 32; i += S::kLanes) store_floats<S>(&elements[i], S::load(x + i));
      }
      put(32 * b, elements.data(), std::min<size_t>(32, size_ - 32 * b));
    });
  }

  size_t size_;
  size_t positions_;
  Element* keys_;
  Element* values_;
  float* key_scales_;
  float* value_scales_;
};

}  // namespace inferlab::kernels::cpu
