#include "engine/backend/cpu_products.h"

#include <algorithm>

#include "kernels/formats/int8.h"

namespace inferlab::engine {
namespace {

using kernels::ceil_div;
using kernels::Matmul;
using kernels::round_up;
using kernels::Rows;

constexpr size_t kLeastProducts = 1 << 16;  // fewer multiply-adds are not worth handing to another thread
constexpr size_t kMostResults = 1 << 15;    // of one call, which then stay in the L2 cache

// Of the products that are not written straight to `out`.
size_t aside_bytes(const Task& task, size_t rows) {
  return task.up || task.split ? round_up(task.tokens() * rows * sizeof(float), 64) : 0;
}

}  // namespace

Bound CpuProducts::bind(Weights& weights, size_t part, size_t batch) {
  auto& owner = static_cast<CpuWeights&>(weights);
  const size_t rows = owner.rows();
  const size_t cols = owner.source.cols;
  Bound bound{device_->route(kernels::Op::matmul, owner.source.format->name, {rows, cols, batch}),
              owner.source.slice(part * rows, rows), &owner, part};
  const kernels::WeightLayout* layout = bound.kernel().layout;
  if (layout == nullptr) return bound;
  const size_t part_bytes = round_up(layout->bytes(rows, cols), 64);
  std::shared_ptr<std::byte>& packed = owner.packed[layout];
  if (!packed) {
    packed = device_->arena.allocate(owner.parts * part_bytes);
    const size_t step = bound.kernel().row_step;
    const size_t steps = ceil_div(rows, step);
    device_->pool.for_ranges(owner.parts * steps, {1}, [&](size_t begin, size_t end, size_t /*thread*/) {
      for (size_t i = begin; i < end; ++i) {
        layout->pack(owner.source.slice(i / steps * rows, rows), i % steps * step,
                     std::min(rows, (i % steps + 1) * step), packed.get() + i / steps * part_bytes);
      }
    });
  }
  bound.weights.data = packed.get() + part * part_bytes;
  return bound;
}

Task CpuProducts::product(const Product& product) {
  Task task{bind(*product.weights, 0, product.out.rows), rows(product.out), product.accumulate,
            data(product.bias)};
  task.split = product.fine && task.main.route.kernel->activations == kernels::Activations::int8;
  if (task.split) task.main = bind(*product.weights, 0, task.tokens());
  return task;
}

Task CpuProducts::expansion(const Expansion& expansion, size_t part, const Rows& out) {
  const Bound up = bind(*expansion.up, part, out.count);
  if (expansion.gate == nullptr) return {up, out, false, data(expansion.bias), expansion.curve};
  return {bind(*expansion.gate, part, out.count), out, false, nullptr, expansion.curve, up};
}

void CpuProducts::run(const Input& input, std::span<const Task> tasks) {
  const Task* busiest = tasks.data();
  size_t results = 0;
  for (const Task& task : tasks) {
    if (task.out.count > busiest->out.count) busiest = &task;
    results += task.out.count * task.out.width * (task.up ? 2 : 1);
    show(input, task, task.main);
    if (task.up) show(input, task, *task.up);
    if (!device_->profile) continue;
    profiled_.emplace_back(device_->profile->size(), task.main);
    if (task.up) profiled_.emplace_back(device_->profile->size(), *task.up);
  }
  const size_t batch = input.count();
  device_->timed(busiest->main.route, {results / batch, input.x.width, batch}, [&] {
    multiply(busiest->split ? Input{split(input.x, *busiest->main.weights.format)} : input, tasks);
  });
  // Their routes are on record too, though their time is counted above.
  const size_t width = busiest->out.width;
  if (busiest->bias != nullptr) device_->timed(add_, {1, width, batch}, [] {});
  if (busiest->curve) device_->timed(gate_, {1, width, batch}, [] {});
  if (busiest->up && busiest->up->route.kernel != busiest->main.route.kernel) {
    device_->timed(busiest->up->route, {width, input.x.width, batch}, [] {});
  }
}

void CpuProducts::show(const Input& input, const Task& task, const Bound& bound) const {
  if (!observer) return;
  const auto show_rows = [&](size_t first, size_t count) {
    observer(bound.owner->source, bound.part, input.x.slice(first, first + count));
  };
  if (input.picks.empty()) return show_rows(task.first_input, task.out.count);
  for (const size_t pick : input.picks.subspan(task.first_input, task.out.count)) show_rows(pick, 1);
}

// All the rounded rows, and then all that they lack.
Rows CpuProducts::split(const Rows& x, const kernels::Format& weights) {
  const Rows parts = split_.rows(device_->arena, 2 * x.count, x.width);
  device_->for_rows(x.count, x.width, [&](size_t begin, size_t end) {
    for (size_t t = begin; t < end; ++t) {
      std::copy_n(x[t], x.width, parts[t]);
      kernels::round_to_int8({parts[t], x.width}, weights.block_values);
      std::transform(x[t], x[t] + x.width, parts[t], parts[x.count + t], std::minus{});
    }
  });
  return parts;
}

// Neighbours that read the same tokens in the same form share them.
size_t CpuProducts::place_input(const Bound& bound, const Task& task, size_t width) {
  const Matmul& kernel = bound.kernel();
  if (prepared_.empty() || prepared_.back().first != task.first_input ||
      prepared_.back().kernel->prepare != kernel.prepare) {
    prepared_.push_back({&kernel, task.first_input, task.tokens(), activation_bytes_});
    activation_bytes_ += round_up(kernel.activation_bytes(task.tokens(), width), 64);
  }
  return prepared_.back().offset;
}

std::byte* CpuProducts::prepare(const Input& input) {
  std::byte* activations = activations_.reserve(device_->arena, activation_bytes_);
  device_->for_rows(input.count(), input.x.width, [&](size_t begin, size_t end) {
    for (const Prepared& form : prepared_) {
      for (size_t t = std::max(begin, form.first); t < std::min(end, form.first + form.count); ++t) {
        const size_t row = input.picks.empty() ? t : input.picks[t];
        form.kernel->prepare(input.x.slice(row, row + 1), t - form.first, activations + form.offset);
      }
    }
  });
  return activations;
}

void CpuProducts::multiply(const Input& input, std::span<const Task> tasks) {
  const size_t cols = input.x.width;
  prepared_.clear();
  plans_.clear();
  activation_bytes_ = 0;
  size_t steps = 0;
  size_t results = 0;
  size_t scratch_bytes = 0;
  for (const Task& task : tasks) {
    const Matmul& main = task.main.kernel();
    const Matmul& up = task.up ? task.up->kernel() : main;
    const size_t tokens = task.tokens();
    const size_t step = std::max(main.row_step, up.row_step);  // both are powers of two
    const size_t most_steps = std::max<size_t>(1, kMostResults / (step * tokens));
    plans_.push_back({place_input(task.main, task, cols), task.up ? place_input(*task.up, task, cols) : 0,
                      step, most_steps, steps});
    steps += ceil_div(task.out.width, step);
    results += tokens * task.out.width;
    scratch_bytes = std::max(scratch_bytes,
                             aside_bytes(task, most_steps * step) +
                                 std::max(main.scratch_bytes(tokens, cols), up.scratch_bytes(tokens, cols)));
  }
  inputs_ = prepare(input);
  const CpuDevice::PerThread scratch = device_->per_thread(scratch_bytes);
  const size_t least = ceil_div(kLeastProducts * steps, results * cols);
  const size_t most = std::max(least, kMostResults * steps / results);
  device_->pool.for_ranges(steps, {least, most}, [&](size_t begin, size_t end, size_t thread) {
    while (begin < end) {
      const auto plan = std::ranges::upper_bound(plans_, begin, {}, &Plan::first_step) - 1;
      const Task& task = tasks[plan - plans_.begin()];
      const size_t from = (begin - plan->first_step) * plan->step;
      const size_t to = std::min(task.out.width, from + std::min(end - begin, plan->most_steps) * plan->step);
      multiply_rows(task, *plan, from, to, scratch[thread]);
      begin += ceil_div(to - from, plan->step);
    }
  });
}

// A range of rows goes through both products and the gate while it is in the cache.
void CpuProducts::multiply_rows(const Task& task, const Plan& plan, size_t from, size_t to,
                                std::byte* scratch) const {
  const Rows out = task.out.columns(from, to);
  const Rows aside{task.up || task.split ? reinterpret_cast<float*>(scratch) : nullptr, task.tokens(),
                   out.width, out.width};
  const auto multiply = [&](const Bound& bound, size_t input, const Rows& into, bool accumulate) {
    bound.kernel().run(
        {bound.weights, from, inputs_ + input, into, accumulate, scratch + aside_bytes(task, out.width)});
  };
  const auto add = [&](const Rows& x) { add_.as<kernels::Add>().run(x, 1, out); };
  if (task.split) {
    multiply(task.main, plan.main_input, aside, false);
    for (size_t t = 0; t < out.count && !task.accumulate; ++t) std::fill_n(out[t], out.width, 0.0F);
    add(aside.slice(0, out.count));
    add(aside.slice(out.count, aside.count));
  } else {
    multiply(task.main, plan.main_input, out, task.accumulate);
  }
  if (task.bias != nullptr) add({task.bias + from, out.count, out.width, 0});
  if (task.up) multiply(*task.up, plan.up_input, aside, false);
  if (task.curve) gate_.as<kernels::Gate>().run(out, *task.curve, aside);
}

void CpuProducts::time_decoding(std::span<OpRecord> records) {
  for (const auto& [record, bound] : profiled_) {
    const Matmul& kernel = bound.kernel();
    const kernels::Matrix& weights = bound.weights;
    if (kernel.decode == nullptr) continue;
    const size_t step = kernel.row_step;
    const CpuDevice::PerThread scratch = device_->per_thread(kernel.scratch_bytes(1, weights.cols));
    const CpuDevice::Timing timing = device_->time_of([&] {
      device_->pool.for_ranges(
          ceil_div(weights.rows, step), {ceil_div(kLeastProducts, step * weights.cols)},
          [&](size_t begin, size_t end, size_t thread) {
            const Rows none{nullptr, 0, std::min(end * step, weights.rows) - begin * step, 0};
            kernel.decode({weights, begin * step, nullptr, none, false, scratch[thread]});
          });
    });
    records[record].decode_seconds += timing.seconds - timing.wait;
  }
  profiled_.clear();
}

}  // namespace inferlab::engine
