#include "engine/backend/backend.h"

#include <array>

#include "engine/backend/cpu_backend.h"
#include "engine/backend/device_backend.h"
#include "engine/names.h"
#include "kernels/cpu/blas.h"
#include "kernels/device/driver.h"

namespace inferlab::engine {

std::span<const BackendInfo> backends() {
  const auto device = [](std::string_view name) {
    BackendInfo info{name, nullptr, true};
    if (kernels::device::has_driver(name)) info.make = std::bind_front(make_device_backend, name);
    return info;
  };
  static const std::array kBackends{
      BackendInfo{"cpu", make_cpu_backend},
      BackendInfo{"blas", kernels::blas_kernels().empty() ? nullptr : make_blas_backend}, device("opencl"),
      device("cuda"), device("sycl")};
  return kBackends;
}

const BackendInfo& find_backend(std::string_view name) { return find_named(backends(), name, "back end"); }

std::unique_ptr<Backend> make_backend(std::string_view name, const BackendOptions& options) {
  const BackendInfo& info = find_backend(name);
  if (info.make == nullptr) throw Error("this build has no {} back end", name);
  return info.make(options);
}

}  // namespace inferlab::engine
