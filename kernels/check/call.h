// One call of any registered kernel, with its buffers. The tests check it and the benchmarks time it.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "kernels/dispatch/route.h"

namespace inferlab::kernels {

struct Problem {
  Shape shape{};                   // rows: of a matmul's weights. cols: the width of x.
  AttentionShape attention{};      // the batch is the last of `capacity` positions. RoPE uses its head size.
  std::optional<Interval> part{};  // of attention's cache. The output then has the log sums too.
  bool accumulate = false;
  bool alternative = false;  // RoPE pairs halves, and the gate is a GELU with no second input
  float scale = 1;           // of the weights
  std::vector<std::byte> weights;
  std::vector<float> x;  // batch by cols
};

// Seeded inputs of the right sizes for a kernel.
Problem random_problem(const Kernel& kernel, const Shape& shape, const AttentionShape& attention,
                       uint64_t seed);

// Each buffer ends at a page that may not be touched.
class Call {
 public:
  Call(const Kernel& kernel, const Problem& problem);  // the kernel must outlive it

  void run() const { run_(); }
  [[nodiscard]] std::span<const float> output() const { return {out_.data, out_.count * out_.width}; }
  [[nodiscard]] double flops() const { return flops_; }
  [[nodiscard]] double bytes() const { return bytes_; }

 private:
  std::byte* allocate(size_t bytes, size_t alignment = 64);
  Rows rows_of(std::span<const float> values, size_t width);
  Rows random_rows(size_t count, size_t width, uint64_t seed);

  void bind(const Matmul& kernel, const Problem& problem);
  void bind(const Attention& kernel, const Problem& problem);
  void bind(const Norm& kernel, const Problem& problem);
  void bind(const Rope& kernel, const Problem& problem);
  void bind(const Softmax& kernel, const Problem& problem);
  void bind(const LogSumExp& kernel, const Problem& problem);
  void bind(const SoftCap& kernel, const Problem& problem);
  void bind(const Add& kernel, const Problem& problem);
  void bind(const Gate& kernel, const Problem& problem);

  const Kernel* kernel_;
  std::vector<std::shared_ptr<void>> mappings_;
  Rows x_;
  Rows out_;
  std::function<void()> run_;
  double flops_ = 0;
  double bytes_;
};

}  // namespace inferlab::kernels
