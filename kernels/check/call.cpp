#include "kernels/check/call.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "kernels/cpu/blas.h"
#include "kernels/formats/random.h"

namespace inferlab::kernels {

Problem random_problem(const Kernel& kernel, const Shape& shape, const AttentionShape& attention,
                       uint64_t seed) {
  Problem problem{shape, attention, {}, false, false, 1, {}, {}};
  if (kernel.op() == Op::attention || kernel.op() == Op::rope) {
    problem.shape.cols = attention.heads * attention.head_size;
  }
  if (kernel.op() == Op::matmul) {
    const Format& format = *find_format(kernel.type);
    problem.shape.cols = round_up(shape.cols, format.block_values);
    problem.weights.resize(shape.rows * format.bytes(problem.shape.cols));
    WeightPool(format, seed, 1 << 14).fill(problem.weights, seed);
  }
  problem.x = Random(seed).normals(shape.batch * problem.shape.cols);
  return problem;
}

Call::Call(const Kernel& kernel, const Problem& problem)
    : kernel_(&kernel),
      x_(rows_of(problem.x, problem.shape.cols)),
      out_(rows_of(problem.x, problem.shape.cols)),
      bytes_(2.0 * sizeof(float) * static_cast<double>(problem.x.size())) {
  if (!kernel.library.empty()) load_blas();
  std::visit([&](const auto& entry) { bind(entry, problem); }, kernel.entry);
}

std::byte* Call::allocate(size_t bytes, size_t alignment) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t usable = round_up(bytes, page);
  void* base = mmap(nullptr, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED) throw std::bad_alloc();
  mappings_.emplace_back(base, [size = usable + page](void* p) { munmap(p, size); });
  madvise(base, usable, MADV_HUGEPAGE);
  std::byte* guard = static_cast<std::byte*>(base) + usable;
  mprotect(guard, page, PROT_NONE);
  return guard - round_up(bytes, alignment);
}

Rows Call::rows_of(std::span<const float> values, size_t width) {
  auto* data = reinterpret_cast<float*>(allocate(values.size_bytes(), sizeof(float)));
  std::ranges::copy(values, data);
  return {data, values.size() / width, width, width};
}

Rows Call::random_rows(size_t count, size_t width, uint64_t seed) {
  return rows_of(Random(seed).normals(count * width), width);
}

void Call::bind(const Matmul& kernel, const Problem& problem) {
  const auto [rows, cols, batch] = problem.shape;
  std::byte* source = allocate(problem.weights.size(), 1);
  std::ranges::copy(problem.weights, source);
  Matrix weights{find_format(kernel_->type), rows, cols, source, problem.scale};
  if (kernel.layout != nullptr) {
    std::byte* packed = allocate(kernel.layout->bytes(rows, cols));
    kernel.layout->pack(weights, 0, rows, packed);
    weights.data = packed;
  }
  std::byte* activations = allocate(kernel.activation_bytes(batch, cols));
  out_ = random_rows(batch, rows, 1);
  const MatmulArgs args{
      weights, 0, activations, out_, problem.accumulate, allocate(kernel.scratch_bytes(batch, cols))};
  run_ = [kernel, args, activations, x = x_] {
    kernel.prepare(x, 0, activations);
    kernel.run(args);
  };
  flops_ = 2.0 * static_cast<double>(rows * cols * batch);
  bytes_ = static_cast<double>(weights.bytes());
}

void Call::bind(const Attention& kernel, const Problem& problem) {
  const AttentionShape& shape = problem.attention;
  const size_t width = shape.kv_heads * shape.head_size;
  const size_t position = shape.capacity - x_.count;
  const Rows keys = random_rows(shape.capacity, width, 1);
  const Rows values = random_rows(shape.capacity, width, 2);
  std::byte* cache = allocate(kernel.cache_bytes(shape));
  kernel.store(shape, keys.slice(0, position), values.slice(0, position), 0, cache);
  kernel.store(shape, keys.slice(position, shape.capacity), values.slice(position, shape.capacity), position,
               cache);
  AttentionArgs first{shape, cache, 0, position, x_, out_, allocate(kernel.scratch_bytes(shape))};
  if (problem.part) {
    out_ = random_rows(x_.count, x_.width + shape.heads, 3);
    first.out = out_.columns(0, x_.width);
    first.part = *problem.part;
    first.log_sums = out_.columns(x_.width, out_.width);
  }
  run_ = [kernel, first] {
    for (AttentionArgs args = first; args.kv_head < args.shape.kv_heads; ++args.kv_head) kernel.run(args);
  };
  flops_ = 2.0 * static_cast<double>(x_.count * x_.width * (position + shape.capacity + 1));
  bytes_ = static_cast<double>(kernel.cache_bytes(shape));
}

void Call::bind(const Norm& kernel, const Problem& /*problem*/) {
  const float* bias = kernel_->op() == Op::layer_norm ? random_rows(1, x_.width, 2).data : nullptr;
  run_ = [kernel, x = x_, gain = random_rows(1, x_.width, 1), bias, out = out_] {
    kernel.run(x, gain[0], bias, 1e-5F, out);
  };
}

void Call::bind(const Rope& kernel, const Problem& problem) {
  const Rows turns = random_rows(x_.count, problem.attention.head_size, 1);
  for (size_t i = 0; i < turns.count * turns.width; i += 2) {
    turns.data[i + 1] = std::sin(turns.data[i]);
    turns.data[i] = std::cos(turns.data[i]);
  }
  const Pairing pairing = problem.alternative ? Pairing::halves : Pairing::neighbours;
  run_ = [kernel, out = out_, turns, pairing] { kernel.run(out, turns, pairing); };
}

void Call::bind(const Softmax& kernel, const Problem& /*problem*/) {
  run_ = [kernel, out = out_] { kernel.run(out); };
}

void Call::bind(const LogSumExp& kernel, const Problem& /*problem*/) {
  out_ = random_rows(x_.count, 1, 1);
  run_ = [kernel, x = x_, out = out_] { kernel.run(x, out.data); };
  bytes_ /= 2;
}

void Call::bind(const SoftCap& kernel, const Problem& /*problem*/) {
  run_ = [kernel, out = out_] { kernel.run(out, 30); };
}

void Call::bind(const Add& kernel, const Problem& /*problem*/) {
  run_ = [kernel, x = random_rows(x_.count, x_.width, 1), out = out_] { kernel.run(x, 0.75F, out); };
}

// The gate is overwritten, and would decay to subnormals if each call did not start afresh.
void Call::bind(const Gate& kernel, const Problem& problem) {
  const Curve curve = problem.alternative ? Curve::gelu : Curve::silu;
  const Rows up = problem.alternative ? Rows{} : random_rows(x_.count, x_.width, 1);
  run_ = [kernel, x = x_, out = out_, curve, up] {
    std::copy_n(x.data, x.count * x.width, out.data);
    kernel.run(out, curve, up);
  };
}

}  // namespace inferlab::kernels
