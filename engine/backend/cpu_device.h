// What the CPU back end's operations share: threads, memory, the choice of kernels and the profile.
#pragma once

#include <chrono>

#include "engine/backend/arena.h"
#include "engine/backend/backend.h"
#include "engine/backend/cores.h"
#include "engine/backend/thread_pool.h"

namespace inferlab::engine {

struct CpuBuffer : Buffer {
  std::shared_ptr<std::byte> memory;
};

inline float* data(Buffer* buffer) {
  return buffer == nullptr ? nullptr
                           : reinterpret_cast<float*>(static_cast<CpuBuffer*>(buffer)->memory.get());
}

inline kernels::Rows rows(View view) {
  return {data(view.buffer) + view.first_row * view.width, view.rows, view.width, view.width};
}

// Grows to the largest size asked for, so it stops allocating after the first batch.
class Scratch {
 public:
  std::byte* reserve(Arena& arena, size_t bytes) {
    if (bytes > size_) {
      size_ = std::max(bytes, 2 * size_);
      memory_ = arena.allocate(size_);
    }
    return memory_.get();
  }

  kernels::Rows rows(Arena& arena, size_t count, size_t width) {
    return {reinterpret_cast<float*>(reserve(arena, count * width * sizeof(float))), count, width, width};
  }

 private:
  std::shared_ptr<std::byte> memory_;
  size_t size_ = 0;
};

class CpuDevice {
 public:
  struct PerThread {
    std::byte* base;
    size_t stride;

    std::byte* operator[](size_t thread) const { return base + thread * stride; }
  };

  struct Timing {
    double seconds, wait;
  };

  // A NUMA node that has some of the threads.
  struct Node {
    kernels::Interval threads;
    Arena weights;
  };

  CpuDevice(const BackendOptions& options, std::string_view library)
      : pool(options.threads),
        features(kernels::host_features(options.isa_cap)),
        request_{options.activations, library} {
    const std::vector<int>& cpus = pool.cpus();
    for (size_t thread = 0; thread < cpus.size(); ++thread) {
      const int node = numa_node_of(cpus[thread]);
      if (thread == 0 || node != numa_node_of(cpus[thread - 1]))
        nodes.push_back({{thread, thread}, Arena(node)});
      ++nodes.back().threads.end;
    }
    if (nodes.size() < 2) nodes = {{{0, pool.size()}, Arena()}};
  }

  [[nodiscard]] kernels::Route route(kernels::Op op, std::string_view type,
                                     const kernels::Shape& shape) const {
    return choose_route(op, type, shape, features, request_);
  }

  // Valid until the next call.
  PerThread per_thread(size_t bytes) {
    const size_t stride = kernels::round_up(bytes, 128);
    constexpr size_t kUsual = 640 << 10;  // enough for batches of up to 512, so these never make it grow
    return {scratch_.reserve(arena, std::max(stride, kUsual) * pool.size()), stride};
  }

  void for_rows(size_t count, size_t width, const auto& body) {
    constexpr size_t kLeastValues = 1 << 14;  // less is not worth handing to another thread
    pool.for_ranges(count, {kernels::ceil_div(kLeastValues, width)},
                    [&](size_t begin, size_t end, size_t /*thread*/) { body(begin, end); });
  }

  // Shares out body(kernel, begin, end) over the rows of x.
  template <class Operation>
  void rowwise(kernels::Op op, View x, const auto& body) {
    const kernels::Shape shape{1, x.width, x.rows};
    const kernels::Route chosen = route(op, "f32", shape);
    timed(chosen, shape, [&] {
      for_rows(x.rows, x.width, [&](size_t begin, size_t end) { body(chosen.as<Operation>(), begin, end); });
    });
  }

  Timing time_of(const auto& body) {
    const double waited = pool.waited();
    const auto start = std::chrono::steady_clock::now();
    body();
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    return {time.count(), pool.waited() - waited};
  }

  // Runs body, and records it while a profile is being taken.
  void timed(const kernels::Route& chosen, const kernels::Shape& shape, const auto& body) {
    if (!profile) return body();
    std::vector<OpRecord>& records = *profile;
    const Timing timing = time_of(body);
    records.push_back(record_of(chosen, shape, timing.seconds, timing.wait));
  }

  ThreadPool pool;
  Arena arena;
  std::vector<Node> nodes;
  kernels::Features features;
  std::optional<std::vector<OpRecord>> profile;

 private:
  kernels::Request request_;
  Scratch scratch_;
};

}  // namespace inferlab::engine
