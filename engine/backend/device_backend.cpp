#include "engine/backend/device_backend.h"

#include "engine/backend/device_attention.h"
#include "engine/backend/device_limits.h"
#include "engine/backend/device_products.h"

namespace inferlab::engine {
namespace {

using gpu::Function;
using kernels::Op;

class DeviceBackend final : public Backend {
 public:
  DeviceBackend(std::string_view driver, const BackendOptions& options)
      : device_(driver, options), attention_(device_, options.kv_type) {}

  std::unique_ptr<Buffer> allocate(size_t values) override {
    auto buffer = std::make_unique<DeviceBuffer>();
    buffer->memory = device_.allocate(values * sizeof(float));
    return buffer;
  }

  std::unique_ptr<KvCache> allocate_cache(const kernels::AttentionShape& shape) override {
    return attention_.allocate(shape);
  }

  std::unique_ptr<Weights> upload(const kernels::Matrix& matrix, Use /*use*/, size_t parts) override {
    return products_.upload(matrix, parts);
  }

  void write(View to, std::span<const float> values) override {
    device_.write(Device::data(to), std::as_bytes(values));
  }

  std::span<const float> read(View from) override {
    host_values_.resize(from.rows * from.width);
    device_.read(Device::data(from), std::as_writable_bytes(std::span(host_values_)));
    return host_values_;
  }

  void embed(Weights& table, std::span<const Token> tokens, float scale, View out) override {
    const uint32_t* rows = send(tokens);
    device_.timed("embed", out, [&] { products_.look_up(table, rows, scale, out); });
  }

  void gather(View x, std::span<const size_t> sources, View out) override {
    gpu::RowArgs args = rows(x, out);
    args.picks = send(sources);
    device_.timed("gather", out, [&] { device_.launch<Function::gather_rows>(each_value(out), args); });
  }

  void add(View x, std::optional<View> gates, View out) override {
    gpu::RowArgs args = rows(x, out);
    args.factors = gates ? Device::data(*gates) : nullptr;
    rowwise<Function::add_rows>(Op::add, x, each_value(out), args);
  }

  void norm(View x, const Norm& norm, View out) override {
    gpu::RowArgs args = rows(x, out, norm.epsilon);
    args.factors = Device::data(norm.gain);
    args.bias = Device::data(norm.bias);
    rowwise<Function::norm_rows>(norm.bias == nullptr ? Op::rms_norm : Op::layer_norm, x, x.rows, args);
  }

  void turns(const Angles& angles, size_t position, View out) override {
    device_.timed("turns", out, [&] {
      device_.launch<Function::turns>(
          each_pair(out), {Device::data(out), Device::data(angles.frequencies), narrow(out.rows),
                           narrow(out.width), narrow(out.width), angles.pairing == kernels::Pairing::halves,
                           narrow(position), angles.magnitude});
    });
  }

  void rope(View x, View turns, kernels::Pairing pairing) override {
    rowwise<Function::rope>(Op::rope, x, each_pair(x),
                            {Device::data(x), Device::data(turns), narrow(x.rows), narrow(x.width),
                             narrow(turns.width), pairing == kernels::Pairing::halves, 0, 0});
  }

  void softmax(View x) override { rowwise<Function::softmax_rows>(Op::softmax, x, x.rows, rows(x, x)); }

  void soft_cap(View x, float cap) override {
    rowwise<Function::soft_cap_rows>(Op::soft_cap, x, each_value(x), rows(x, x, cap));
  }

  void log_probabilities(View logits, std::span<const Token> tokens, std::span<float> out) override {
    gpu::RowArgs args = rows(logits, logits);
    args.out = device_.reserve<float>(scores_, logits.rows);
    args.picks = send(tokens);
    rowwise<Function::log_probabilities>(Op::log_sum_exp, logits, logits.rows, args);
    device_.read(args.out, std::as_writable_bytes(out.first(logits.rows)));
  }

  void matmul(View x, std::initializer_list<Product> products) override { products_.matmul(x, products); }
  void expand(View x, const Expansion& expansion, View out) override { products_.expand(x, expansion, out); }
  void mix_experts(View x, View scores, const Experts& experts, View out) override {
    products_.mix_experts(x, scores, experts, out);
  }
  void store(KvCache& cache, View keys, View values, size_t position) override {
    attention_.store(cache, keys, values, position);
  }
  void attention(KvCache& cache, View queries, size_t position, View out) override {
    attention_.attend(cache, queries, position, out);
  }

  void synchronize() override { device_.driver->synchronize(); }
  void wake() override { synchronize(); }
  double seconds_for(const std::function<void()>& work) override { return device_.seconds_for(work); }
  void observe(Observer observer) override { products_.observer = std::move(observer); }
  void begin_profile() override { device_.begin_profile(); }
  std::vector<OpRecord> end_profile() override { return device_.end_profile(); }
  std::optional<Limits> measure_limits(size_t footprint) override {
    return measure_device_limits(device_, footprint);
  }

  [[nodiscard]] const gpu::Description* device() const override { return &device_.description; }

  [[nodiscard]] std::map<std::string, std::string> settings() const override {
    const gpu::Description& d = device_.description;
    std::map<std::string, std::string> settings{{"device", d.name + (d.is_cpu ? " (a CPU)" : "")},
                                                {"driver", d.driver}};
    if (!d.library.empty()) settings.emplace("library", d.library);
    return settings;
  }

 private:
  static size_t each_value(View x) { return Device::groups_for(x.rows * x.width); }
  static size_t each_pair(View x) { return Device::groups_for(narrow(x.rows * x.width) / 2); }

  static gpu::RowArgs rows(View x, View out, float parameter = 0) {
    return {Device::data(out), Device::data(x),  nullptr,           nullptr,
            nullptr,           narrow(out.rows), narrow(out.width), parameter};
  }

  template <Function Name>
  void rowwise(Op op, View x, size_t groups, const gpu::Signature<Name>::Arguments& arguments) {
    const kernels::Shape shape{1, x.width, x.rows};
    device_.timed(device_.route(op, "f32", shape), shape, [&] { device_.launch<Name>(groups, arguments); });
  }

  // Valid until the next call.
  const uint32_t* send(const auto& indices) {
    host_indices_.assign(indices.begin(), indices.end());
    auto* sent = device_.reserve<uint32_t>(indices_, indices.size());
    device_.write(sent, std::as_bytes(std::span(host_indices_)));
    return sent;
  }

  Device device_;
  DeviceProducts products_{device_};
  DeviceAttention attention_;
  Device::Scratch indices_, scores_;
  std::vector<uint32_t> host_indices_;
  std::vector<float> host_values_;
};

}  // namespace

std::unique_ptr<Backend> make_device_backend(std::string_view driver, const BackendOptions& options) {
  return std::make_unique<DeviceBackend>(driver, options);
}

}  // namespace inferlab::engine
