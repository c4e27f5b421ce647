#include "engine/backend/cpu_backend.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "engine/backend/cpu_limits.h"

namespace inferlab::engine {
namespace {

using kernels::ceil_div;
using kernels::Matmul;
using kernels::Matrix;
using kernels::Op;
using kernels::Route;
using kernels::Rows;
using kernels::Shape;

// Less work than this is not worth handing to another thread.
constexpr size_t kLeastValues = 1 << 14;    // in a row-wise operation
constexpr size_t kLeastProducts = 1 << 16;  // multiply-adds

struct CpuBuffer : Buffer {
  std::shared_ptr<std::byte> memory;
};

struct CpuWeights : Weights {
  Matrix source;
  std::map<const kernels::WeightLayout*, std::shared_ptr<std::byte>> packed;
};

struct CpuCache : KvCache {
  kernels::AttentionShape shape{};
  Route route{};  // chosen once, because the layout is the kernel's
  std::shared_ptr<std::byte> memory;
};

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

 private:
  std::shared_ptr<std::byte> memory_;
  size_t size_ = 0;
};

float* data(Buffer& buffer) { return reinterpret_cast<float*>(static_cast<CpuBuffer&>(buffer).memory.get()); }

Rows rows(View view) {
  return {data(*view.buffer) + view.first_row * view.width, view.rows, view.width, view.width};
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const BackendOptions& options)
      : pool_(options.threads), features_(kernels::host_features(options.isa_cap)) {}

  std::unique_ptr<Buffer> allocate(size_t values) override {
    auto buffer = std::make_unique<CpuBuffer>();
    buffer->memory = arena_.allocate(values * sizeof(float));
    return buffer;
  }

  std::unique_ptr<KvCache> allocate_cache(const kernels::AttentionShape& shape) override {
    auto cache = std::make_unique<CpuCache>();
    cache->shape = shape;
    cache->route = choose_route(Op::attention, "f16", {shape.heads, shape.head_size, 1}, features_);
    cache->memory = arena_.allocate(cache->route.as<kernels::Attention>().cache_bytes(shape));
    return cache;
  }

  std::unique_ptr<Weights> upload(const Matrix& matrix, Use use) override {
    auto weights = std::make_unique<CpuWeights>();
    weights->source = matrix;
    if (use == Use::multiply) bind(*weights, 1);
    return weights;
  }

  void write(View to, std::span<const float> values) override { std::ranges::copy(values, rows(to).data); }
  void read(View from, std::span<float> values) override {
    std::copy_n(rows(from).data, values.size(), values.data());
  }

  void embed(Weights& table, std::span<const Token> tokens, View out) override {
    const Matrix& source = static_cast<CpuWeights&>(table).source;
    for_rows(out, [&](size_t begin, size_t end) {
      for (size_t t = begin; t < end; ++t) {
        source.format->decode(source.row(tokens[t]), {rows(out)[t], out.width});
      }
    });
  }

  void rms_norm(View x, Buffer& gain, float epsilon, View out) override {
    rowwise<kernels::RmsNorm>(Op::rms_norm, x, [&](const auto& kernel, size_t begin, size_t end) {
      kernel.run(rows(x).slice(begin, end), data(gain), epsilon, rows(out).slice(begin, end));
    });
  }

  void rope(View x, View turns) override {
    rowwise<kernels::Rope>(Op::rope, x, [&](const auto& kernel, size_t begin, size_t end) {
      kernel.run(rows(x).slice(begin, end), rows(turns).slice(begin, end));
    });
  }

  void softmax(View x) override {
    rowwise<kernels::Softmax>(Op::softmax, x, [&](const auto& kernel, size_t begin, size_t end) {
      kernel.run(rows(x).slice(begin, end));
    });
  }

  // Neighbouring products that take the same route share their activations and one fork of the pool.
  void matmul(View x, std::initializer_list<Product> products) override {
    for (const Product* next = products.begin(); next != products.end();) {
      std::array<Bound, 4> group{};
      std::array<size_t, 5> first_panel{};
      const Product* first = next;
      size_t count = 0;
      size_t total_rows = 0;
      for (; next != products.end() && count < group.size(); ++next, ++count) {
        group[count] = bind(*next->weights, x.rows);
        if (group[count].route.kernel != group[0].route.kernel) break;
        first_panel[count + 1] = first_panel[count] + group[count].panels();
        total_rows += next->out.width;
      }
      timed(
          group[0].route, {total_rows, x.width, x.rows},
          [&] {
            const std::byte* activations = prepare(group[0].kernel(), x, activations_[0]);
            const PerThread scratch = per_thread(group[0].kernel().scratch_bytes(x.rows, x.width));
            pool_.for_ranges(first_panel[count], grain(group[0], x),
                             [&](size_t begin, size_t end, size_t thread) {
                               for (size_t i = 0; i < count; ++i) {
                                 if (end <= first_panel[i] || begin >= first_panel[i + 1]) continue;
                                 const auto [from, to] = group[i].row_range(
                                     std::max(begin, first_panel[i]) - first_panel[i], end - first_panel[i]);
                                 group[i].kernel().run({group[i].weights, from, activations,
                                                        rows(first[i].out).columns(from, to),
                                                        first[i].accumulate, scratch[thread]});
                               }
                             });
          },
          std::span(group).first(count));
    }
  }

  // Each range of rows goes through both products and the gate while it is in the cache.
  void gated_matmul(View x, Weights& gate_weights, Weights& up_weights, View out) override {
    const Bound gate = bind(gate_weights, x.rows);
    const Bound up = bind(up_weights, x.rows);
    const Route swiglu = choose_route(Op::swiglu, "f32", {1, out.width, x.rows}, features_);
    timed(
        gate.route, {2 * out.width, x.width, x.rows},
        [&] {
          const std::byte* gate_input = prepare(gate.kernel(), x, activations_[0]);
          const std::byte* up_input = up.kernel().prepare == gate.kernel().prepare
                                          ? gate_input
                                          : prepare(up.kernel(), x, activations_[1]);
          const Bound& coarser = gate.panel_rows() >= up.panel_rows() ? gate : up;
          const ThreadPool::Grain panels = grain(coarser, x);
          const size_t up_bytes =
              kernels::round_up(x.rows * panels.most * coarser.panel_rows() * sizeof(float), 64);
          const PerThread scratch =
              per_thread(up_bytes + std::max(gate.kernel().scratch_bytes(x.rows, x.width),
                                             up.kernel().scratch_bytes(x.rows, x.width)));
          pool_.for_ranges(coarser.panels(), panels, [&](size_t begin, size_t end, size_t thread) {
            const auto [from, to] = coarser.row_range(begin, end);
            const Rows gates = rows(out).columns(from, to);
            const Rows ups{reinterpret_cast<float*>(scratch[thread]), x.rows, to - from, to - from};
            gate.kernel().run({gate.weights, from, gate_input, gates, false, scratch[thread] + up_bytes});
            up.kernel().run({up.weights, from, up_input, ups, false, scratch[thread] + up_bytes});
            swiglu.as<kernels::Swiglu>().run(gates, ups);
          });
        },
        std::array{gate, up});
    // Their routes are on record too, though their time is counted above.
    timed(swiglu, {1, out.width, x.rows}, [] {});
    if (up.route.kernel != gate.route.kernel) timed(up.route, {out.width, x.width, x.rows}, [] {});
  }

  void store(KvCache& opaque, View keys, View values, size_t position) override {
    const auto& cache = static_cast<CpuCache&>(opaque);
    timed(cache.route, {cache.shape.heads, cache.shape.head_size, keys.rows}, [&] {
      for_rows(keys, [&](size_t begin, size_t end) {
        cache.route.as<kernels::Attention>().store(cache.shape, rows(keys).slice(begin, end),
                                                   rows(values).slice(begin, end), position + begin,
                                                   cache.memory.get());
      });
    });
  }

  void attention(KvCache& opaque, View queries, size_t position, View out) override {
    const auto& cache = static_cast<CpuCache&>(opaque);
    const auto& kernel = cache.route.as<kernels::Attention>();
    timed(cache.route, {cache.shape.heads, cache.shape.head_size, queries.rows}, [&] {
      constexpr size_t kTokens = 12;  // fills whole tiles for every group size
      const size_t runs = ceil_div(queries.rows, kTokens);
      const PerThread scratch = per_thread(kernel.scratch_bytes(cache.shape));
      pool_.for_ranges(cache.shape.kv_heads * runs, {1, 1}, [&](size_t item, size_t /*end*/, size_t thread) {
        // Late tokens see more of the cache, so they go first.
        const size_t begin = (runs - 1 - item % runs) * kTokens;
        const size_t end = std::min(begin + kTokens, queries.rows);
        kernel.run({cache.shape, cache.memory.get(), item / runs, position + begin,
                    rows(queries).slice(begin, end), rows(out).slice(begin, end), scratch[thread]});
      });
    });
  }

  void synchronize() override {}
  void wake() override {
    pool_.on_each_thread([](size_t /*thread*/) {});
  }
  void begin_profile() override {
    profile_.emplace();
    pool_.meter_waits(true);
  }

  // Decoding is fused with the arithmetic, so it is timed apart, on the same weights in the same order.
  std::vector<OpRecord> end_profile() override {
    Profile profile = std::exchange(profile_, std::nullopt).value_or(Profile{});
    for (const auto& [record, bound] : profile.products) {
      if (bound.kernel().decode == nullptr) continue;
      const Timing timing = time_of([&, &bound = bound] { decode(bound); });
      profile.records[record].decode_seconds += timing.seconds - timing.wait;
    }
    pool_.meter_waits(false);
    return profile.records;
  }

  std::optional<Limits> measure_limits(size_t footprint) override {
    return measure_cpu_limits(pool_, arena_, footprint);
  }

  [[nodiscard]] std::map<std::string, std::string> settings() const override {
    const kernels::Isa isa = choose_route(Op::rms_norm, "f32", {1, 1, 1}, features_).kernel->isa;
    return {{"isa", std::string(name(isa))},
            {"threads", std::to_string(pool_.size())},
            {"cpus", pool_.cpus().empty() ? "unpinned" : fmt::to_string(fmt::join(pool_.cpus(), ","))}};
  }

 private:
  // Weights in the layout of the route that a batch takes.
  struct Bound {
    Route route;
    Matrix weights;

    [[nodiscard]] const Matmul& kernel() const { return route.as<Matmul>(); }
    [[nodiscard]] size_t panel_rows() const {
      return kernel().layout != nullptr ? kernel().layout->panel_rows : 1;
    }
    [[nodiscard]] size_t panels() const { return ceil_div(weights.rows, panel_rows()); }
    [[nodiscard]] std::pair<size_t, size_t> row_range(size_t begin_panel, size_t end_panel) const {
      return {begin_panel * panel_rows(), std::min(end_panel * panel_rows(), weights.rows)};
    }
  };

  struct PerThread {
    std::byte* base;
    size_t stride;

    std::byte* operator[](size_t thread) const { return base + thread * stride; }
  };

  struct Profile {
    std::vector<OpRecord> records;
    std::vector<std::pair<size_t, Bound>> products;  // by the index of their record
  };

  struct Timing {
    double seconds, wait;
  };

  Bound bind(Weights& opaque, size_t batch) {
    auto& weights = static_cast<CpuWeights&>(opaque);
    const Matrix& source = weights.source;
    Bound bound{choose_route(Op::matmul, source.format->name, {source.rows, source.cols, batch}, features_),
                source};
    const kernels::WeightLayout* layout = bound.kernel().layout;
    if (layout == nullptr) return bound;
    std::shared_ptr<std::byte>& packed = weights.packed[layout];
    if (!packed) {
      packed = arena_.allocate(layout->bytes(source.rows, source.cols));
      pool_.for_ranges(bound.panels(), {1}, [&](size_t begin, size_t end, size_t /*thread*/) {
        const auto [from, to] = bound.row_range(begin, end);
        layout->pack(source, from, to, packed.get());
      });
    }
    bound.weights.data = packed.get();
    return bound;
  }

  // In panels. A range's products are few enough to stay in the L2 cache.
  static ThreadPool::Grain grain(const Bound& bound, View x) {
    constexpr size_t kMostResults = 1 << 15;
    const size_t results = bound.panel_rows() * x.rows;
    const size_t least = ceil_div(kLeastProducts, results * x.width);
    return {least, std::max(least, kMostResults / results)};
  }

  const std::byte* prepare(const Matmul& kernel, View x, Scratch& scratch) {
    std::byte* activations = scratch.reserve(arena_, kernel.activation_bytes(x.rows, x.width));
    for_rows(
        x, [&](size_t begin, size_t end) { kernel.prepare(rows(x).slice(begin, end), begin, activations); });
    return activations;
  }

  PerThread per_thread(size_t bytes) {
    const size_t stride = kernels::round_up(bytes, 128);
    return {scratch_.reserve(arena_, stride * pool_.size()), stride};
  }

  void for_rows(View x, const auto& body) {
    pool_.for_ranges(x.rows, {ceil_div(kLeastValues, x.width)},
                     [&](size_t begin, size_t end, size_t /*thread*/) { body(begin, end); });
  }

  template <class Operation>
  void rowwise(Op op, View x, const auto& body) {
    const Shape shape{1, x.width, x.rows};
    const Route route = choose_route(op, "f32", shape, features_);
    timed(route, shape,
          [&] { for_rows(x, [&](size_t begin, size_t end) { body(route.as<Operation>(), begin, end); }); });
  }

  void decode(const Bound& bound) {
    const PerThread scratch = per_thread(bound.kernel().scratch_bytes(1, bound.weights.cols));
    pool_.for_ranges(
        bound.panels(), grain(bound, {nullptr, 1, bound.weights.cols}),
        [&](size_t begin, size_t end, size_t thread) {
          const auto [from, to] = bound.row_range(begin, end);
          bound.kernel().decode(
              {bound.weights, from, nullptr, {nullptr, 0, to - from, 0}, false, scratch[thread]});
        });
  }

  Timing time_of(const auto& body) {
    const double waited = pool_.waited();
    const auto start = std::chrono::steady_clock::now();
    body();
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    return {time.count(), pool_.waited() - waited};
  }

  void timed(const Route& route, const Shape& shape, const auto& body, std::span<const Bound> products = {}) {
    if (!profile_) return body();
    Profile& profile = *profile_;
    const Timing timing = time_of(body);
    for (const Bound& bound : products) profile.products.emplace_back(profile.records.size(), bound);
    profile.records.push_back({route.kernel->op(), route.kernel->type, shape, name(*route.kernel),
                               explain(route), timing.seconds, timing.wait});
  }

  ThreadPool pool_;
  kernels::Features features_;
  Arena arena_;
  std::array<Scratch, 2> activations_;
  Scratch scratch_;
  std::optional<Profile> profile_;
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(const BackendOptions& options) {
  return std::make_unique<CpuBackend>(options);
}

}  // namespace inferlab::engine
