#include "engine/backend/cpu_weights.h"

namespace inferlab::engine {
namespace {

using kernels::ceil_div;
using kernels::round_up;

// In proportion to each node's threads.
std::vector<CpuWeights::Band> pack(CpuDevice& device, const CpuWeights& weights,
                                   const kernels::Matmul& kernel) {
  constexpr size_t kBandStep = 128;  // a multiple of every kernel's row step, so a cut changes no result
  const auto edge = [&](size_t thread) {
    return std::min(weights.rows(), round_up(weights.rows() * thread / device.pool.size(), kBandStep));
  };
  std::vector<CpuWeights::Band> bands;
  for (CpuDevice::Node& node : device.nodes) {
    CpuWeights::Band& band = bands.emplace_back();
    band.rows = {edge(node.threads.begin), edge(node.threads.end)};
    if (kernel.layout == nullptr || band.rows.size() == 0) continue;
    band.part_bytes = round_up(kernel.layout->bytes(band.rows.size(), weights.source.cols), 64);
    band.memory = node.weights.allocate(weights.parts * band.part_bytes);
    const size_t steps = ceil_div(band.rows.size(), kernel.row_step);
    device.pool.for_ranges(weights.parts * steps, {1}, [&](size_t begin, size_t end, size_t /*thread*/) {
      for (size_t i = begin; i < end; ++i) {
        const size_t row = i % steps * kernel.row_step;
        kernel.layout->pack(weights.source_of(i / steps, band), row,
                            std::min(band.rows.size(), row + kernel.row_step),
                            band.memory.get() + i / steps * band.part_bytes);
      }
    });
  }
  return bands;
}

}  // namespace

kernels::Matrix Bound::on(size_t node) const {
  const CpuWeights::Band& band = bands[node];
  kernels::Matrix matrix = owner->source_of(part, band);
  if (band.memory) matrix.data = band.memory.get() + part * band.part_bytes;
  return matrix;
}

Bound bind(CpuDevice& device, Weights& weights, size_t part, size_t batch) {
  auto& owner = static_cast<CpuWeights&>(weights);
  const kernels::Route route =
      device.route(kernels::Op::matmul, owner.source.format->name, {owner.rows(), owner.source.cols, batch});
  const auto& kernel = route.as<kernels::Matmul>();
  std::vector<CpuWeights::Band>& bands = owner.layouts[kernel.layout];
  if (bands.empty()) bands = pack(device, owner, kernel);
  return {route, &owner, part, bands};
}

}  // namespace inferlab::engine
