// Matrix products on the CPU. Dense, gated and expert products are all lists of tasks that share one fork.
#pragma once

#include <array>

#include "engine/backend/cpu_weights.h"

namespace inferlab::engine {

// out = main x + bias. With a curve: out = curve(out) * (up x), where there may be no `up`.
struct Task {
  Bound main;
  kernels::Rows out;
  bool accumulate = false;
  float* bias = nullptr;
  std::optional<kernels::Curve> curve{};
  std::optional<Bound> up{};
  size_t first_input = 0;  // its tokens are this one of the input and those that follow
  bool split = false;      // each token is two: its int8 rounding, and the rest. The task is then alone.

  [[nodiscard]] size_t tokens() const { return out.count * (split ? 2 : 1); }
};

// Rows of x: all of them in order, or those picked.
struct Input {
  kernels::Rows x;
  std::span<const uint32_t> picks{};

  [[nodiscard]] size_t count() const { return picks.empty() ? x.count : picks.size(); }
};

class CpuProducts {
 public:
  explicit CpuProducts(CpuDevice& device) : device_(&device) {}

  Task product(const Product& product);
  Task expansion(const Expansion& expansion, size_t part, const kernels::Rows& out);

  // The profile has them as one product, with the route of the task that has the most tokens.
  void run(const Input& input, std::span<const Task> tasks);

  // Decoding is fused with the arithmetic, so it is timed apart, on the same weights in the same order.
  void time_decoding(std::span<OpRecord> records);

  Observer observer;

 private:
  // Some tokens of the input in the form that a kernel reads.
  struct Prepared {
    const kernels::Matmul* kernel;
    size_t first;
    size_t count;
    size_t offset;  // in activations_
  };

  // What run() works out for a task's band of rows on one node.
  struct Plan {
    const Task* task;
    size_t main_input;  // offsets in activations_
    size_t up_input;
    size_t step;        // rows
    size_t most_steps;  // at a time
    size_t node = 0;
    size_t first_step = 0;  // among those of all plans

    [[nodiscard]] kernels::Interval rows() const { return task->main.bands[node].rows; }
  };

  kernels::Rows split(const kernels::Rows& x, const Bound& bound);
  size_t place_input(const Bound& bound, const Task& task, size_t width);
  std::byte* prepare(const Input& input);
  size_t plan(std::span<const Task> tasks, size_t cols);
  void multiply(const Input& input, std::span<const Task> tasks);
  void multiply_rows(const Plan& plan, size_t from, size_t to, std::byte* scratch) const;
  void show(const Input& input, const Task& task, const Bound& bound) const;

  CpuDevice* device_;
  const kernels::Route gate_ = device_->route(kernels::Op::gate, "f32", {1, 1, 1});
  const kernels::Route add_ = device_->route(kernels::Op::add, "f32", {1, 1, 1});
  Scratch split_;
  Scratch activations_;
  size_t activation_bytes_ = 0;
  const std::byte* inputs_ = nullptr;
  std::vector<Prepared> prepared_;
  std::vector<Plan> plans_;
  std::vector<std::pair<size_t, Bound>> profiled_;  // by the index of their record
};

}  // namespace inferlab::engine
