// What a kernel is: one descriptor, and the signature of each operation.
// Kernels neither allocate nor start threads. Buffers whose size a kernel states are aligned to 64 bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <variant>

#include "kernels/dispatch/isa.h"
#include "kernels/formats/format.h"

namespace inferlab::kernels {

constexpr size_t ceil_div(size_t n, size_t step) { return (n + step - 1) / step; }
constexpr size_t round_up(size_t n, size_t step) { return ceil_div(n, step) * step; }

// `count` rows of `width` floats, `stride` floats apart.
struct Rows {
  float* data;
  size_t count;
  size_t width;
  size_t stride;

  float* operator[](size_t row) const { return data + row * stride; }
  [[nodiscard]] Rows slice(size_t begin, size_t end) const {
    return {(*this)[begin], end - begin, width, stride};
  }
  [[nodiscard]] Rows columns(size_t begin, size_t end) const {
    return {data + begin, count, end - begin, stride};
  }
};

// How a matmul kernel wants its weights. Ranges of rows begin at a multiple of panel_rows.
struct WeightLayout {
  size_t panel_rows;
  size_t (*bytes)(size_t rows, size_t cols);
  void (*pack)(const Matrix& source, size_t begin_row, size_t end_row, std::byte* packed);
};

struct MatmulArgs {
  Matrix weights;  // data is in the kernel's layout
  size_t first_row;
  const std::byte* activations;  // from prepare
  Rows out;                      // out[token][i] is the product with weight row first_row + i
  bool accumulate;
  std::byte* scratch;
};

struct Matmul {
  const WeightLayout* layout;  // null: the kernel reads GGUF's rows as they are
  size_t (*activation_bytes)(size_t tokens, size_t cols);
  // Converts rows of x to tokens first_token and up. Kernels with the same prepare can share its result.
  void (*prepare)(const Rows& x, size_t first_token, std::byte* activations);
  size_t (*scratch_bytes)(size_t tokens, size_t cols);
  void (*run)(const MatmulArgs& args);
  // For a profile: reads and decodes the same weights once, and multiplies nothing. May be null.
  void (*decode)(const MatmulArgs& args) = nullptr;
};

struct AttentionShape {
  size_t heads;
  size_t kv_heads;
  size_t head_size;
  size_t capacity;  // positions
};

struct AttentionArgs {
  AttentionShape shape;
  const std::byte* cache;
  size_t kv_head;   // the call serves the query heads that share this one
  size_t position;  // of the first query; each sees the cache up to its own position
  Rows queries;
  Rows out;
  std::byte* scratch;
};

// Causal attention over an f16 cache, whose layout belongs to the kernel. A new cache is all zero bytes.
struct Attention {
  size_t (*cache_bytes)(const AttentionShape& shape);
  void (*store)(const AttentionShape& shape, const Rows& keys, const Rows& values, size_t position,
                std::byte* cache);
  size_t (*scratch_bytes)(const AttentionShape& shape);
  void (*run)(const AttentionArgs& args);
};

struct RmsNorm {
  void (*run)(const Rows& x, const float* gain, float epsilon, const Rows& out);
};

// Turns adjacent pairs in each head of row i by the (cos, sin) pairs in row i of `turns`, one head wide.
struct Rope {
  void (*run)(const Rows& x, const Rows& turns);
};

struct Softmax {
  void (*run)(const Rows& x);
};

// gate = silu(gate) * up
struct Swiglu {
  void (*run)(const Rows& gate, const Rows& up);
};

using Entry = std::variant<Matmul, Attention, RmsNorm, Rope, Softmax, Swiglu>;
enum class Op : uint8_t { matmul, attention, rms_norm, rope, softmax, swiglu };  // in Entry's order

struct Kernel {
  std::string_view family;  // the first part of its name
  std::string_view type;    // of the weights, the cache or the values
  Isa isa;
  Entry entry;
  size_t min_batch = 1;
  size_t max_batch = std::numeric_limits<size_t>::max();

  [[nodiscard]] Op op() const { return static_cast<Op>(entry.index()); }
};

// What a core can do at most with an ISA. The products return the number of operations that they did.
struct Probes {
  static constexpr size_t kReadStep = 256;  // `bytes` is a multiple of it

  size_t (*float_products)(size_t steps);
  size_t (*int_products)(size_t steps);
  void (*read)(const std::byte* data, size_t bytes);
};

}  // namespace inferlab::kernels
