#include "engine/backend/cpu_backend.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/backend/cpu_attention.h"
#include "engine/backend/cpu_experts.h"
#include "engine/backend/cpu_limits.h"
#include "engine/error.h"
#include "kernels/cpu/blas.h"

namespace inferlab::engine {
namespace {

using kernels::Op;

class CpuBackend final : public Backend {
 public:
  CpuBackend(const BackendOptions& options, std::string_view library)
      : device_(options, library), attention_(device_, options.kv_type), library_(library) {
    if (!options.route.empty()) throw Error("only a device's back end has routes to choose");
    if (options.activations == kernels::Activations::f16)
      throw Error("only a device's back end has f16 activations");
  }

  std::unique_ptr<Buffer> allocate(size_t values) override {
    auto buffer = std::make_unique<CpuBuffer>();
    buffer->memory = device_.arena.allocate(values * sizeof(float));
    return buffer;
  }

  std::unique_ptr<KvCache> allocate_cache(const kernels::AttentionShape& shape) override {
    return attention_.allocate(shape);
  }

  std::unique_ptr<Weights> upload(const kernels::Matrix& matrix, Use use, size_t parts) override {
    auto weights = std::make_unique<CpuWeights>();
    weights->source = matrix;
    weights->parts = parts;
    if (use == Use::multiply) bind(device_, *weights, 0, 1);
    return weights;
  }

  void write(View to, std::span<const float> values) override { std::ranges::copy(values, rows(to).data); }
  std::span<const float> read(View from) override { return {rows(from).data, from.rows * from.width}; }

  void embed(Weights& table, std::span<const Token> tokens, float scale, View out) override {
    kernels::Matrix source = static_cast<CpuWeights&>(table).source;
    source.scale *= scale;
    device_.for_rows(out.rows, out.width, [&](size_t begin, size_t end) {
      for (size_t t = begin; t < end; ++t) source.decode_row(tokens[t], {rows(out)[t], out.width});
    });
  }

  void gather(View x, std::span<const size_t> sources, View out) override {
    device_.for_rows(out.rows, out.width, [&](size_t begin, size_t end) {
      for (size_t t = begin; t < end; ++t) std::copy_n(rows(x)[sources[t]], x.width, rows(out)[t]);
    });
  }

  void add(View x, std::optional<View> gates, View out) override {
    device_.rowwise<kernels::Add>(Op::add, x, [&](const auto& kernel, size_t begin, size_t end) {
      for (size_t t = begin; t < end; ++t) {
        const float scale = gates ? 1 / (1 + std::exp(-*rows(*gates)[t])) : 1;
        kernel.run(rows(x).slice(t, t + 1), scale, rows(out).slice(t, t + 1));
      }
    });
  }

  void norm(View x, const Norm& norm, View out) override {
    const auto body = [&](const kernels::Norm& kernel, size_t begin, size_t end) {
      kernel.run(rows(x).slice(begin, end), data(norm.gain), data(norm.bias), norm.epsilon,
                 rows(out).slice(begin, end));
    };
    if (norm.bias == nullptr) return device_.rowwise<kernels::RmsNorm>(Op::rms_norm, x, body);
    device_.rowwise<kernels::LayerNorm>(Op::layer_norm, x, body);
  }

  void turns(const Angles& angles, size_t position, View out) override {
    const size_t pairs = out.width / 2;
    const bool halves = angles.pairing == kernels::Pairing::halves;
    for (size_t t = 0; t < out.rows; ++t) {
      for (size_t i = 0; i < pairs; ++i) {
        const float angle = static_cast<float>(position + t) * data(angles.frequencies)[i];
        rows(out)[t][halves ? i : 2 * i] = angles.magnitude * std::cos(angle);
        rows(out)[t][halves ? i + pairs : 2 * i + 1] = angles.magnitude * std::sin(angle);
      }
    }
  }

  void rope(View x, View turns, kernels::Pairing pairing) override {
    device_.rowwise<kernels::Rope>(Op::rope, x, [&](const auto& kernel, size_t begin, size_t end) {
      kernel.run(rows(x).slice(begin, end), rows(turns).slice(begin, end), pairing);
    });
  }

  void softmax(View x) override {
    device_.rowwise<kernels::Softmax>(Op::softmax, x, [&](const auto& kernel, size_t begin, size_t end) {
      kernel.run(rows(x).slice(begin, end));
    });
  }

  void soft_cap(View x, float cap) override {
    device_.rowwise<kernels::SoftCap>(Op::soft_cap, x, [&](const auto& kernel, size_t begin, size_t end) {
      kernel.run(rows(x).slice(begin, end), cap);
    });
  }

  void log_probabilities(View logits, std::span<const Token> tokens, std::span<float> out) override {
    device_.rowwise<kernels::LogSumExp>(Op::log_sum_exp, logits,
                                        [&](const auto& kernel, size_t begin, size_t end) {
                                          kernel.run(rows(logits).slice(begin, end), out.data() + begin);
                                          for (size_t t = begin; t < end; ++t)
                                            out[t] = rows(logits)[t][tokens[t]] - out[t];
                                        });
  }

  // Neighbouring products that take the same route share one fork of the pool.
  void matmul(View x, std::initializer_list<Product> products) override {
    tasks_.clear();
    for (const Product& product : products) {
      const Task task = products_.product(product);
      if (!tasks_.empty() &&
          (tasks_.back().main.route.kernel != task.main.route.kernel || tasks_.back().split || task.split)) {
        products_.run({rows(x)}, tasks_);
        tasks_.clear();
      }
      tasks_.push_back(task);
    }
    products_.run({rows(x)}, tasks_);
  }

  void expand(View x, const Expansion& expansion, View out) override {
    products_.run({rows(x)}, std::array{products_.expansion(expansion, 0, rows(out))});
  }

  void mix_experts(View x, View scores, const Experts& experts, View out) override {
    experts_.mix(x, scores, experts, out);
  }

  void store(KvCache& cache, View keys, View values, size_t position) override {
    attention_.store(cache, rows(keys), rows(values), position);
  }

  void attention(KvCache& cache, View queries, size_t position, View out) override {
    attention_.attend(cache, rows(queries), position, rows(out));
  }

  void synchronize() override {}
  void wake() override {
    device_.pool.on_each_thread([](size_t /*thread*/) {});
  }
  double seconds_for(const std::function<void()>& work) override { return device_.time_of(work).seconds; }
  void observe(Observer observer) override { products_.observer = std::move(observer); }

  void begin_profile() override {
    device_.profile.emplace();
    device_.pool.meter_waits(true);
  }

  std::vector<OpRecord> end_profile() override {
    std::vector<OpRecord> records =
        std::exchange(device_.profile, std::nullopt).value_or(std::vector<OpRecord>{});
    products_.time_decoding(records);
    device_.pool.meter_waits(false);
    return records;
  }

  std::optional<Limits> measure_limits(size_t footprint) override {
    return measure_cpu_limits(device_.pool, device_.arena, footprint);
  }

  [[nodiscard]] std::map<std::string, std::string> settings() const override {
    const std::vector<int>& cpus = device_.pool.cpus();
    std::map<std::string, std::string> settings{
        {"isa", std::string(name(best_isa(device_.features)))},
        {"threads", std::to_string(device_.pool.size())},
        {"cpus", cpus.empty() ? "unpinned" : fmt::to_string(fmt::join(cpus, ","))}};
    if (device_.nodes.size() > 1) settings.emplace("numa_nodes", std::to_string(device_.nodes.size()));
    if (!library_.empty()) settings.emplace(library_, kernels::load_blas());
    return settings;
  }

 private:
  CpuDevice device_;
  CpuProducts products_{device_};
  CpuExperts experts_{device_, products_};
  CpuAttention attention_;
  std::string_view library_;
  std::vector<Task> tasks_;
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(const BackendOptions& options) {
  return std::make_unique<CpuBackend>(options, "");
}

std::unique_ptr<Backend> make_blas_backend(const BackendOptions& options) {
  if (options.activations.value_or(kernels::Activations::f32) != kernels::Activations::f32) {
    throw Error("the blas back end has only f32 activations");
  }
  kernels::load_blas();
  return std::make_unique<CpuBackend>(options, kernels::kBlasLibrary);
}

}  // namespace inferlab::engine
