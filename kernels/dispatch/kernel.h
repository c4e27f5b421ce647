// What a kernel is: one descriptor, and the signature of each operation.
// Kernels neither allocate nor start threads. Buffers whose size a kernel states are aligned to 64 bytes.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <utility>
#include <variant>

#include "kernels/dispatch/isa.h"
#include "kernels/formats/format.h"
#include "kernels/formats/int8.h"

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

// How a matmul kernel wants its weights.
struct WeightLayout {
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
  size_t row_step;             // ranges of rows, to pack or to multiply, begin at a multiple of it
  const WeightLayout* layout;  // null: the kernel reads GGUF's rows as they are
  size_t (*activation_bytes)(size_t tokens, size_t cols);
  // Converts rows of x to tokens first_token and up. Kernels with the same prepare can share its result.
  void (*prepare)(const Rows& x, size_t first_token, std::byte* activations);
  size_t (*scratch_bytes)(size_t tokens, size_t cols);
  void (*run)(const MatmulArgs& args);
  // For a profile: reads and decodes the same weights once, and multiplies nothing. May be null.
  void (*decode)(const MatmulArgs& args) = nullptr;
  int int8_peak = kInt8Peak;  // what the largest of a block of activations is rounded to
};

struct Interval {
  size_t begin;
  size_t end;

  [[nodiscard]] size_t size() const { return end - begin; }
  [[nodiscard]] Interval within(Interval other) const {
    return {std::clamp(begin, other.begin, other.end), std::clamp(end, other.begin, other.end)};
  }
};

struct AttentionShape {
  size_t heads;
  size_t kv_heads;
  size_t head_size;
  size_t capacity;     // positions
  size_t window = 0;   // a query sees this many positions, its own among them. 0: all.
  float scale = 0;     // of the scores. 0: one over the root of the head size.
  float soft_cap = 0;  // scores become cap * tanh(score / cap). 0: they do not.

  [[nodiscard]] size_t first_seen(size_t position) const {
    return window == 0 || position < window ? 0 : position + 1 - window;
  }
  [[nodiscard]] float score_scale() const {
    return scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(head_size));
  }
};

struct AttentionArgs {
  AttentionShape shape;
  const std::byte* cache;
  size_t kv_head;   // the call serves the query heads that share this one
  size_t position;  // of the first query; each sees the cache up to its own position
  Rows queries;
  Rows out;
  std::byte* scratch;
  // Several calls can share a long cache. Each sees a part, and gives the logarithm of its softmax's divisor
  // in log_sums[token][head]. A query that sees nothing of the part gets zeros, and minus infinity.
  Interval part{0, std::numeric_limits<size_t>::max()};
  Rows log_sums{};

  [[nodiscard]] Interval seen_by(size_t token) const {
    return Interval{shape.first_seen(position + token), position + token + 1}.within(part);
  }
};

inline constexpr std::array<std::string_view, 4> kKvTypes{"f16", "bf16", "f32", "q8_0"};

// Causal attention over a cache, whose layout belongs to the kernel. A new cache is all zero bytes.
struct Attention {
  static constexpr size_t kStretch = 512;  // positions that are scored at a time; parts begin at multiples

  size_t (*cache_bytes)(const AttentionShape& shape);
  void (*store)(const AttentionShape& shape, const Rows& keys, const Rows& values, size_t position,
                std::byte* cache);
  size_t (*scratch_bytes)(const AttentionShape& shape);
  void (*run)(const AttentionArgs& args);
};

// An RMS norm or, with a bias, a layer norm. `out` may be x.
struct Norm {
  void (*run)(const Rows& x, const float* gain, const float* bias, float epsilon, const Rows& out);
};
struct RmsNorm : Norm {};
struct LayerNorm : Norm {};

// Which two values of a head RoPE turns against each other.
enum class Pairing : uint8_t { neighbours, halves };

// Turns the pairs in each head of row i by row i of `turns`, which is one head wide and holds a cosine and a
// sine in the places of each pair.
struct Rope {
  void (*run)(const Rows& x, const Rows& turns, Pairing pairing);
};

struct Softmax {
  void (*run)(const Rows& x);
};

// Of each row, into out[row].
struct LogSumExp {
  void (*run)(const Rows& x, float* out);
};

// x = cap * tanh(x / cap)
struct SoftCap {
  void (*run)(const Rows& x, float cap);
};

// out += scale * x
struct Add {
  void (*run)(const Rows& x, float scale, const Rows& out);
};

enum class Curve : uint8_t { silu, gelu };

// x = curve(x) * up, where an `up` with no data is all ones.
struct Gate {
  void (*run)(const Rows& x, Curve curve, const Rows& up);
};

using Entry =
    std::variant<Matmul, Attention, RmsNorm, LayerNorm, Rope, Softmax, LogSumExp, SoftCap, Add, Gate>;
// In Entry's order.
enum class Op : uint8_t {
  matmul,
  attention,
  rms_norm,
  layer_norm,
  rope,
  softmax,
  log_sum_exp,
  soft_cap,
  add,
  gate
};
inline constexpr std::array<std::string_view, std::variant_size_v<Entry>> kOpNames{
    "matmul",  "attention",   "rms_norm", "layer_norm", "rope",
    "softmax", "log_sum_exp", "soft_cap", "add",        "gate"};

// What a product's input is rounded to. On a CPU, int8 rounds float weights to Q8_0 too. Only devices have
// f16.
enum class Activations : uint8_t { f32, bf16, int8, f16 };
inline constexpr std::array<std::string_view, 4> kActivationNames{"f32", "bf16", "int8", "f16"};
std::optional<Activations> find_activations(std::string_view name);

struct Kernel {
  std::string_view family;  // the first part of its name
  std::string_view type;    // of the weights, the cache or the values
  Isa isa;
  Entry entry;
  size_t min_batch = 1;
  size_t max_batch = std::numeric_limits<size_t>::max();
  Activations activations = Activations::f32;
  bool on_request = false;     // serves only calls that ask for its activations
  std::string_view library{};  // that does the work, if this is only a wrapper, or a device's driver

  [[nodiscard]] Op op() const { return static_cast<Op>(entry.index()); }
  [[nodiscard]] std::pair<Op, std::string_view> task() const { return {op(), type}; }
};

// What a core can do at most with an ISA. The products return the number of operations that they did.
struct Probes {
  static constexpr size_t kReadStep = 256;  // `bytes` is a multiple of it

  size_t (*float_products)(size_t steps);
  size_t (*bf16_products)(size_t steps);  // in f32, where there are no bf16 instructions
  size_t (*int_products)(size_t steps);
  void (*read)(const std::byte* data, size_t bytes);
};

}  // namespace inferlab::kernels
