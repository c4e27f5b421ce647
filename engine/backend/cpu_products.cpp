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
constexpr size_t kMostResults = 1 << 16;    // of one call, which then stay in the L2 cache

// Of the products that are not written straight to `out`.
size_t aside_bytes(const Task& task, size_t rows) {
  return task.up || task.split ? round_up(task.tokens() * rows * sizeof(float), 64) : 0;
}

}  // namespace

Task CpuProducts::product(const Product& product) {
  Task task{bind(*device_, *product.weights, 0, product.out.rows), rows(product.out), product.accumulate,
            data(product.bias)};
  task.split = product.fine && task.main.route.kernel->activations == kernels::Activations::int8;
  if (task.split) task.main = bind(*device_, *product.weights, 0, task.tokens());
  return task;
}

Task CpuProducts::expansion(const Expansion& expansion, size_t part, const Rows& out) {
  const Bound up = bind(*device_, *expansion.up, part, out.count);
  if (expansion.gate == nullptr) return {up, out, false, data(expansion.bias), expansion.curve};
  return {bind(*device_, *expansion.gate, part, out.count), out, false, nullptr, expansion.curve, up};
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
  device_->timed(busiest->main.route, {results / batch, input.x.width, batch},
                 [&] { multiply(busiest->split ? Input{split(input.x, busiest->main)} : input, tasks); });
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
Rows CpuProducts::split(const Rows& x, const Bound& bound) {
  const Rows parts = split_.rows(device_->arena, 2 * x.count, x.width);
  device_->for_rows(x.count, x.width, [&](size_t begin, size_t end) {
    for (size_t t = begin; t < end; ++t) {
      std::copy_n(x[t], x.width, parts[t]);
      kernels::round_to_int8({parts[t], x.width}, bound.owner->source.format->block_values,
                             bound.kernel().int8_peak);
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

// Returns the number of steps. They go node by node, as the threads' shares of them do.
size_t CpuProducts::plan(std::span<const Task> tasks, size_t cols) {
  prepared_.clear();
  plans_.clear();
  activation_bytes_ = 0;
  for (const Task& task : tasks) {
    const Bound& up = task.up.value_or(task.main);
    const size_t step =
        std::max(task.main.kernel().row_step, up.kernel().row_step);  // both are powers of two
    plans_.push_back({&task, place_input(task.main, task, cols), place_input(up, task, cols), step,
                      std::max<size_t>(1, kMostResults / (step * task.tokens()))});
  }
  plans_.resize(tasks.size() * device_->nodes.size());
  size_t steps = 0;
  for (size_t i = 0; i < plans_.size(); ++i) {
    Plan& plan = plans_[i] = plans_[i % tasks.size()];
    plan.node = i / tasks.size();
    plan.first_step = steps;
    steps += ceil_div(plan.rows().size(), plan.step);
  }
  return steps;
}

void CpuProducts::multiply(const Input& input, std::span<const Task> tasks) {
  const size_t cols = input.x.width;
  const size_t steps = plan(tasks, cols);
  size_t results = 0;
  size_t scratch_bytes = 0;
  for (const Plan& plan : std::span(plans_).first(tasks.size())) {
    const Task& task = *plan.task;
    const auto needs = [&](const Bound& bound) {
      return aside_bytes(task, plan.most_steps * plan.step) +
             bound.kernel().scratch_bytes(task.tokens(), cols);
    };
    results += task.tokens() * task.out.width;
    scratch_bytes = std::max({scratch_bytes, needs(task.main), task.up ? needs(*task.up) : 0});
  }
  inputs_ = prepare(input);
  const CpuDevice::PerThread scratch = device_->per_thread(scratch_bytes);
  const size_t least = ceil_div(kLeastProducts * steps, results * cols);
  const size_t most = std::max(least, kMostResults * steps / results);
  device_->pool.for_ranges(steps, {least, most}, [&](size_t begin, size_t end, size_t thread) {
    while (begin < end) {
      const Plan& plan = *(std::ranges::upper_bound(plans_, begin, {}, &Plan::first_step) - 1);
      const size_t from = (begin - plan.first_step) * plan.step;
      const size_t to =
          std::min(plan.rows().size(), from + std::min(end - begin, plan.most_steps) * plan.step);
      multiply_rows(plan, from, to, scratch[thread]);
      begin += ceil_div(to - from, plan.step);
    }
  });
}

// A range of a band's rows goes through both products and the gate while it is in the cache.
void CpuProducts::multiply_rows(const Plan& plan, size_t from, size_t to, std::byte* scratch) const {
  const Task& task = *plan.task;
  const size_t first = plan.rows().begin + from;
  const Rows out = task.out.columns(first, first + to - from);
  const Rows aside{task.up || task.split ? reinterpret_cast<float*>(scratch) : nullptr, task.tokens(),
                   out.width, out.width};
  const auto multiply = [&](const Bound& bound, size_t input, const Rows& into, bool accumulate) {
    bound.kernel().run({bound.on(plan.node), from, inputs_ + input, into, accumulate,
                        scratch + aside_bytes(task, out.width)});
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
  if (task.bias != nullptr) add({task.bias + first, out.count, out.width, 0});
  if (task.up) multiply(*task.up, plan.up_input, aside, false);
  if (task.curve) gate_.as<kernels::Gate>().run(out, *task.curve, aside);
}

void CpuProducts::time_decoding(std::span<OpRecord> records) {
  for (const std::pair<size_t, Bound>& entry : profiled_) {
    const Bound& bound = entry.second;
    const Matmul& kernel = bound.kernel();
    if (kernel.decode == nullptr) continue;
    const size_t step = kernel.row_step;
    const size_t cols = bound.owner->source.cols;
    const CpuDevice::PerThread scratch = device_->per_thread(kernel.scratch_bytes(1, cols));
    const auto decode = [&](size_t begin, size_t end, size_t thread) {
      for (size_t node = 0; node < bound.bands.size(); ++node) {
        const kernels::Interval band = bound.bands[node].rows;
        const kernels::Interval own = kernels::Interval{begin * step, end * step}.within(band);
        kernel.decode({bound.on(node),
                       own.begin - band.begin,
                       nullptr,
                       {nullptr, 0, own.size(), 0},
                       false,
                       scratch[thread]});
      }
    };
    const CpuDevice::Timing timing = device_->time_of([&] {
      device_->pool.for_ranges(ceil_div(bound.owner->rows(), step), {ceil_div(kLeastProducts, step * cols)},
                               decode);
    });
    records[entry.first].decode_seconds += timing.seconds - timing.wait;
  }
  profiled_.clear();
}

}  // namespace inferlab::engine
