#include "engine/backend/device_limits.h"

#include "kernels/formats/random.h"

namespace inferlab::engine {
namespace {

// The median of a few trials, of which the first warms up.
double rate(Device& device, size_t amount, const std::function<void()>& work) {
  std::array<double, 5> seconds{};
  for (double& trial : seconds) trial = device.seconds_for(work);
  std::ranges::sort(seconds);
  return static_cast<double>(amount) / seconds[seconds.size() / 2];
}

// Halves such as weights are: a card multiplies zeros faster, and untouched pages may all be the same one.
void fill(Device& device, gpu::uchar* memory, size_t bytes) {
  kernels::Random random(1);
  std::vector<kernels::Half> pool(1 << 20);
  for (kernels::Half& half : pool) half = kernels::to_half(random.normal());
  const std::span<const std::byte> all = std::as_bytes(std::span(pool));
  for (size_t at = 0; at < bytes; at += all.size())
    device.write(memory + at, all.first(std::min(all.size(), bytes - at)));
}

}  // namespace

Limits measure_device_limits(Device& device, size_t footprint) {
  constexpr uint32_t kReads = 16;
  constexpr size_t kGroupBytes = size_t{16} * gpu::kGroup * kReads;
  constexpr uint32_t kSide = 4096;  // of the weights, for a batch of kTokens
  constexpr uint32_t kTokens = 512;
  constexpr size_t kOperandBytes = size_t{2} * kSide * (kSide + kTokens);
  const size_t groups = kernels::ceil_div(std::min(footprint, size_t{512} << 20), kGroupBytes);
  const size_t bytes = std::max(groups * kGroupBytes, kOperandBytes);
  const std::shared_ptr<gpu::uchar> memory = device.allocate(bytes);
  const std::shared_ptr<gpu::uchar> results = device.allocate(sizeof(float) * kSide * kTokens);
  auto* out = reinterpret_cast<float*>(results.get());
  fill(device, memory.get(), bytes);

  const size_t repeats = device.description.is_cpu ? 1 : 8;  // so that a launch's own time does not count
  const auto repeated = [&](size_t amount, const auto& work) {
    return rate(device, repeats * amount, [&] {
      for (size_t i = 0; i < repeats; ++i) work();
    });
  };
  const double reading = repeated(groups * kGroupBytes, [&] {
    device.launch<gpu::Function::probe_reading>(groups, {memory.get(), out, kReads});
  });
  const size_t busy = device.description.is_cpu ? 256 : 16384;  // groups
  constexpr uint32_t kSteps = 64;
  const gpu::GemmArgs product{memory.get(),
                              memory.get() + size_t{2} * kSide * kSide,
                              nullptr,
                              out,
                              kSide / gpu::kRun,
                              kSide,
                              kTokens,
                              1,
                              kSide};
  const double arithmetic =
      device.description.library.empty()
          ? repeated(2 * busy * gpu::kGroup * kSteps * gpu::kProbeChains,
                     [&] { device.launch<gpu::Function::probe_floats>(busy, {nullptr, out, kSteps}); })
          : repeated(size_t{2} * kSide * kSide * kTokens, [&] { device.driver->multiply(product, true); });
  return {arithmetic, arithmetic, arithmetic, reading};
}

}  // namespace inferlab::engine
