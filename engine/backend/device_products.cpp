#include "engine/backend/device_products.h"

#include "engine/backend/thread_pool.h"
#include "kernels/device/pack.h"
#include "kernels/device/routes.h"

namespace inferlab::engine {

using enum gpu::Function;
using kernels::Activations;
using kernels::ceil_div;

struct DeviceProducts::Stored : Weights {
  kernels::Matrix source;
  size_t parts = 1;
  std::shared_ptr<gpu::uchar> memory;

  [[nodiscard]] uint32_t rows() const { return narrow(source.rows / parts); }
  [[nodiscard]] uint32_t row_runs() const { return narrow(ceil_div(source.cols, gpu::kRun)); }
  [[nodiscard]] uint32_t all_runs() const { return narrow(source.rows * row_runs()); }

  void decode(Device& device, const gpu::DecodeArgs& args) const {
    device.launch<decode_rows>(Device::groups_for(size_t{4} * args.rows * row_runs()), args,
                               source.format->name);
  }
};

std::unique_ptr<Weights> DeviceProducts::upload(const kernels::Matrix& matrix, size_t parts) {
  auto weights = std::make_unique<Stored>();
  weights->source = matrix;
  weights->parts = parts;
  const size_t bytes = gpu::stored_bytes(*matrix.format, weights->all_runs());
  weights->memory = device_->allocate(bytes);
  std::vector<std::byte> packed(bytes);
  constexpr size_t kValuesForThreads = 1 << 22;
  ThreadPool(matrix.rows * matrix.cols < kValuesForThreads ? 1 : 0)
      .for_ranges(matrix.rows, {16}, [&](size_t begin, size_t end, size_t /*thread*/) {
        gpu::pack_rows(matrix, begin, end, packed.data());
      });
  device_->write(weights->memory.get(), packed);
  return weights;
}

void DeviceProducts::look_up(const Weights& table, const uint32_t* rows, float scale, View out) {
  const auto& w = static_cast<const Stored&>(table);
  w.decode(*device_, {w.memory.get(), rows, reinterpret_cast<gpu::uchar*>(Device::data(out)), w.all_runs(),
                      w.row_runs(), 0, narrow(out.rows), narrow(out.width), 0, scale * w.source.scale});
}

void DeviceProducts::matmul(View x, std::initializer_list<Product> products) {
  Input input{Device::data(x), x.rows, x.width};
  for (const Product& p : products) {
    multiply(input, *p.weights,
             {.data = Device::data(p.out),
              .delivery = p.accumulate ? gpu::kAccumulate : gpu::kStore,
              .bias = p.bias,
              .fine = p.fine});
  }
}

void DeviceProducts::expand(View x, const Expansion& expansion, View out) {
  Input input{Device::data(x), x.rows, x.width};
  expand(input, expansion, Device::data(out));
}

void DeviceProducts::expand(Input& input, const Expansion& e, float* out) {
  if (e.gate != nullptr) multiply(input, *e.gate, {out, gpu::kStore});
  multiply(input, *e.up, {out, e.gate != nullptr ? gpu::kGated : gpu::kCurve, e.bias, e.curve});
}

void DeviceProducts::mix_experts(View x, View scores, const Experts& experts, View out) {
  const size_t count = x.rows * experts.used;
  const size_t hidden_width = static_cast<const Stored*>(experts.expansion.up)->rows();
  auto* choices = device_->reserve<uint32_t>(choices_, count);
  auto* shares = device_->reserve<float>(shares_, count);
  auto* hidden = device_->reserve<float>(hidden_, count * hidden_width);
  auto* results = device_->reserve<float>(results_, count * out.width);
  const uint32_t used = narrow(experts.used);
  device_->timed("choose_experts", scores, [&] {
    device_->launch<choose_experts>(
        x.rows, {Device::data(scores), choices, shares, narrow(scores.width), used, experts.normalise});
  });
  Input first{Device::data(x), x.rows, x.width, choices, used, used};
  expand(first, experts.expansion, hidden);
  Input second{hidden, count, hidden_width, choices, 1, used, {}, first.lists};
  multiply(second, *experts.down, {results, gpu::kStore});
  device_->timed("mix_experts", out, [&] {
    device_->launch<gpu::Function::mix_experts>(
        Device::groups_for(out.rows * out.width),
        {results, shares, Device::data(out), narrow(out.rows), used, narrow(out.width)});
  });
}

void DeviceProducts::multiply(Input& input, const Weights& weights, const Output& output) {
  const auto& w = static_cast<const Stored&>(weights);
  if (observer) show(input, w);
  const kernels::Shape shape{w.rows(), input.width, input.tokens()};
  const kernels::Route route = device_->route(kernels::Op::matmul, w.source.format->name, shape, output.fine);
  gpu::ProductArgs args{w.memory.get(),
                        nullptr,
                        nullptr,
                        input.choices,
                        nullptr,
                        Device::data(output.bias),
                        output.data,
                        w.all_runs(),
                        w.row_runs(),
                        w.rows(),
                        narrow(input.results()),
                        narrow(input.sharing),
                        output.delivery,
                        output.curve == kernels::Curve::gelu,
                        w.source.scale};
  device_->timed(route, shape, [&] {
    const Activations form = route.kernel->activations;
    prepare(input, form, args);
    if (route.kernel->family == gpu::kDequantGemm) return dequant_gemm(input, w, name(form), args);
    matvec(w, form == Activations::int8, args);
  });
}

// Products that read the same input in the same form share it.
void DeviceProducts::prepare(Input& input, Activations form, gpu::ProductArgs& args) {
  const auto index = static_cast<size_t>(form);
  const bool rounded = form == Activations::int8;
  const size_t runs = input.rows * args.row_runs;
  const size_t value_bytes = rounded ? 1 : form == Activations::f16 ? 2 : 4;
  const gpu::PrepareArgs own{input.data,
                             device_->reserve(inputs_.at(index), runs * gpu::kRun * value_bytes),
                             device_->reserve<float>(scales_.at(index), rounded ? 4 * runs : input.rows),
                             narrow(input.width),
                             args.row_runs,
                             narrow(input.rows)};
  args.x = own.out;
  args.scales = own.scales;
  if (std::exchange(input.prepared.at(index), true)) return;
  if (rounded) return device_->launch<round_tokens>(ceil_div(narrow(runs), gpu::kTeams), own);
  device_->launch<stage_tokens>(input.rows, own, name(form));
}

void DeviceProducts::matvec(const Stored& weights, bool rounded, const gpu::ProductArgs& args) {
  const std::string_view type = weights.source.format->name;
  const bool one = args.tokens == 1 || args.experts != nullptr;
  const size_t groups = ceil_div(args.rows, size_t{gpu::kTeams} * gpu::kTeamRows) *
                        ceil_div(args.tokens, one ? 1 : gpu::kFewTokens);
  if (rounded)
    return one ? device_->launch<mmvq_one>(groups, args, type)
               : device_->launch<mmvq_few>(groups, args, type);
  one ? device_->launch<dmmv_one>(groups, args, type) : device_->launch<dmmv_few>(groups, args, type);
}

// Weights are decoded some rows, or some whole experts, at a time.
void DeviceProducts::dequant_gemm(Input& input, const Stored& weights, std::string_view staged,
                                  gpu::ProductArgs args) {
  // Bytes that stay in a CPU's cache, or that give all of a GPU work.
  const size_t most_decoded = size_t{device_->description.is_cpu ? 8U : 128U} << 20;
  const bool halves = staged == "f16";
  const bool routed = input.choices != nullptr;
  const uint32_t tokens = narrow(input.tokens());
  const size_t width = size_t{args.row_runs} * gpu::kRun;
  const size_t row_bytes = width * (halves ? 2 : 4);
  const size_t unit = routed ? args.rows : uint32_t{gpu::kTileRows};
  const size_t step = std::max<size_t>(1, most_decoded / (unit * row_bytes)) * unit;
  auto* sums = device_->reserve<float>(sums_, input.results() * args.rows);
  if (routed && input.lists == nullptr) {
    auto* lists = device_->reserve<uint32_t>(lists_, weights.parts * (1 + tokens));
    device_->launch<list_tokens>(weights.parts, {input.choices, lists, tokens, narrow(input.used)});
    input.lists = lists;
  }
  for (size_t first = 0; first < weights.source.rows; first += step) {
    const uint32_t rows = narrow(std::min(step, weights.source.rows - first));
    gpu::GemmArgs part{args.weights + first * row_bytes,
                       args.x,
                       nullptr,
                       sums + first,
                       args.row_runs,
                       rows,
                       tokens,
                       args.sharing,
                       args.rows};
    if (weights.source.format->name != staged) {
      gpu::uchar* decoded = device_->reserve(decoded_, rows * row_bytes);
      weights.decode(*device_, {args.weights, nullptr, decoded, args.all_runs, args.row_runs, narrow(first),
                                rows, narrow(width), halves, 1});
      part.weights = decoded;
    }
    if (routed) {
      part.lists = input.lists + first / unit * (1 + tokens);
      part.sums = sums;
      part.rows = args.rows;
    } else if (device_->driver->multiply(part, halves)) {
      continue;
    }
    device_->launch<gemm>(
        rows / part.rows * ceil_div(part.rows, gpu::kTileRows) * ceil_div(tokens, gpu::kTileTokens), part,
        staged);
  }
  args.sums = sums;
  device_->launch<deliver>(args.tokens * Device::groups_for(args.rows), args);
}

void DeviceProducts::show(const Input& input, const Stored& weights) {
  std::vector<float> values(input.rows * input.width);
  device_->read(input.data, std::as_writable_bytes(std::span(values)));
  const kernels::Rows x{values.data(), input.rows, input.width, input.width};
  if (input.choices == nullptr) return observer(weights.source, 0, x);
  std::vector<uint32_t> choices(input.results());
  device_->read(input.choices, std::as_writable_bytes(std::span(choices)));
  for (size_t c = 0; c < choices.size(); ++c) {
    observer(weights.source, choices[c], x.slice(c / input.sharing, c / input.sharing + 1));
  }
}

}  // namespace inferlab::engine
