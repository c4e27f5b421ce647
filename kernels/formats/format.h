// A weight format as a run-time value.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace inferlab::kernels {

struct Format {
  std::string_view name;
  uint32_t gguf_type;
  uint32_t gguf_file_type;
  size_t block_values;
  size_t block_bytes;
  std::string_view fallback;  // for rows that are no multiple of block_values
  float largest;  // magnitude it holds, where that is so small that tensors need Matrix::scale; otherwise 0
  // Both take a whole number of blocks. `importance` weighs each value's squared error, and may be empty.
  void (*encode)(std::span<const float> values, std::byte* blocks, std::span<const float> importance);
  void (*decode)(const std::byte* blocks, std::span<float> values);

  [[nodiscard]] size_t bytes(size_t values) const { return values / block_values * block_bytes; }
  [[nodiscard]] bool quantised() const { return block_values > 1; }

  // Matrix::scale for a tensor whose largest magnitude is `peak`; divide by it before encoding. It is the
  // least power of two that brings the peak within `largest`, and 1 for a format that needs none.
  [[nodiscard]] float scale_for(float peak) const;
};

std::span<const Format> formats();

// Null when there is none.
const Format* find_format(std::string_view name);
const Format* find_format(uint32_t gguf_type);

// Rows of blocks, as GGUF stores them.
struct Matrix {
  const Format* format = nullptr;
  size_t rows = 0;
  size_t cols = 0;
  const std::byte* data = nullptr;
  float scale = 1;  // of every value, for a format whose own range is too narrow

  [[nodiscard]] size_t row_bytes() const { return format->bytes(cols); }
  [[nodiscard]] size_t bytes() const { return rows * row_bytes(); }
  [[nodiscard]] const std::byte* row(size_t index) const { return data + index * row_bytes(); }
  [[nodiscard]] Matrix slice(size_t first_row, size_t count) const {
    return {format, count, cols, row(first_row), scale};
  }

  void decode_row(size_t index, std::span<float> values) const {
    format->decode(row(index), values);
    if (scale == 1) return;
    for (float& value : values) value *= scale;
  }
};

}  // namespace inferlab::kernels
