#include "engine/backend/device.h"

#include <utility>

#include "engine/error.h"
#include "kernels/device/routes.h"

namespace inferlab::engine {
namespace {

using kernels::Activations;

std::unique_ptr<gpu::Driver> open(std::string_view name) try {
  return gpu::open_driver(name);
} catch (const gpu::OutOfMemory&) {
  throw;
} catch (const std::exception& error) {
  throw Error("the {} back end cannot run here: {}", name, error.what());
}

}  // namespace

uint32_t narrow(size_t n) {
  if (n > INT32_MAX) throw Error("a size of {} is above a device's limit of {}", n, INT32_MAX);
  return static_cast<uint32_t>(n);
}

Device::Device(std::string_view driver_name, const BackendOptions& options)
    : name(driver_name),
      driver(open(name)),
      kernels_(gpu::kernels_of(name)),
      family_(options.route),
      request_{options.activations, name, family_} {
  if (options.isa_cap || options.threads > 0)
    throw Error("the {} back end has no ISA or threads to choose", name);
  try {
    std::ignore = route(kernels::Op::matmul, "q8_0", {1, 1, 1});
  } catch (const std::invalid_argument&) {
    throw Error("the {} back end has no {} with {} activations", name,
                options.route.empty() ? "route" : options.route,
                options.activations ? kernels::name(*options.activations) : "any");
  }
}

// Some drivers would allocate more than there is, and then page or fail far from here.
std::shared_ptr<gpu::uchar> Device::allocate(size_t bytes) try {
  bytes = std::max<size_t>(bytes, 1);
  if (allocated_ + bytes > description.bytes) throw gpu::OutOfMemory("out of device memory");
  std::byte* memory = driver->allocate(bytes);
  allocated_ += bytes;
  return {reinterpret_cast<gpu::uchar*>(memory), [this, memory, bytes](gpu::uchar* /*same*/) {
            driver->release(memory);
            allocated_ -= bytes;
          }};
} catch (const gpu::OutOfMemory& error) {
  throw gpu::OutOfMemory(fmt::format(
      "{}. This process has {} of the {} MiB of {}, and needs {} more. Use a smaller model, type or context",
      error.what(), allocated_ >> 20, description.bytes >> 20, description.name,
      kernels::ceil_div(bytes, 1 << 20)));
}

void Device::copy(std::string_view direction, size_t bytes, const auto& body) {
  if (bytes == 0) return;
  if (!profile_) return body();
  record({direction, "", {}, fmt::format("copy.{}", name), "", 0, 0, 0, bytes}, body);
}

void Device::write(void* to, std::span<const std::byte> from) {
  copy("copy to the device", from.size(), [&] { driver->write(to, from); });
}

void Device::read(const void* from, std::span<std::byte> to) {
  copy("copy to the host", to.size(), [&] { driver->read(from, to); });
}

// A fine product is not rounded to int8 unless that was asked for.
kernels::Route Device::route(kernels::Op op, std::string_view type, const kernels::Shape& shape,
                             bool fine) const {
  const auto choose = [&](const kernels::Request& request) {
    return choose_route(op, type, shape, {.host = 1, .cap = {}}, request, kernels_);
  };
  const kernels::Route usual = choose(request_);
  const bool free = !request_.activations && request_.family.empty();
  return fine && free && usual.kernel->activations == Activations::int8 ? choose({Activations::f32, name})
                                                                        : usual;
}

double Device::seconds_for(const std::function<void()>& work) {
  driver->take_marks(marks_);  // any that an exception has left
  driver->mark();
  work();
  driver->mark();
  driver->take_marks(marks_);
  return marks_.back();
}

void Device::begin_profile() {
  driver->take_marks(marks_);
  profile_.emplace();
}

std::vector<OpRecord> Device::end_profile() {
  std::vector<OpRecord> records = std::exchange(profile_, std::nullopt).value_or(std::vector<OpRecord>{});
  driver->take_marks(marks_);
  for (size_t i = 0; i < records.size(); ++i) records[i].seconds = marks_.at(2 * i + 1) - marks_.at(2 * i);
  return records;
}

}  // namespace inferlab::engine
