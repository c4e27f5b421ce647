// What OpenCL, CUDA and SYCL each do in their own way: allocate, copy, launch and time. A driver is a library
// that is loaded on demand, so that a program starts without it.
#pragma once

#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernels/device/launch.h"

namespace inferlab::kernels::device {

struct OutOfMemory : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Description {
  std::string name;
  std::string driver;  // and its version
  bool is_cpu = false;
  uint64_t bytes = 0;
  std::string pci_address{};  // such as 0000:01:00.0, or empty
  std::string library{};      // that multiply() calls, if there is one
};

// Work runs in the order that it was given. The host may add to a device's pointers, but not follow them.
// Any call may throw OutOfMemory, or another std::runtime_error.
class Driver {
 public:
  Driver() = default;
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  [[nodiscard]] virtual Description describe() const = 0;

  virtual std::byte* allocate(size_t bytes) = 0;
  virtual void release(std::byte* memory) noexcept = 0;  // after the work that was given
  // Both have finished with the host's memory when they return.
  virtual void write(void* to, std::span<const std::byte> from) = 0;
  virtual void read(const void* from, std::span<std::byte> to) = 0;

  virtual void launch(const Launch& launch) = 0;
  // What the gemm kernel does without experts, by the vendor's library. False if there is none.
  virtual bool multiply(const GemmArgs& /*args*/, bool /*halves*/) { return false; }
  virtual void synchronize() = 0;

  // Notes when the device gets this far, by its own clock.
  virtual void mark() = 0;
  // Waits for the marks, gives their seconds since the first, and forgets them.
  virtual void take_marks(std::vector<double>& seconds) = 0;
};

// "opencl", "cuda" or "sycl". Throws with the reason if the driver or a device is missing.
std::unique_ptr<Driver> open_driver(std::string_view name);
bool has_driver(std::string_view name);  // in this build

// Such as "16.0 GT/s PCIe x16", or empty.
std::string pci_link(const std::string& address, const std::string& devices = "/sys/bus/pci/devices");

}  // namespace inferlab::kernels::device

// All that a driver's library exports. It takes the first GPU or, if there is none, the first device.
extern "C" [[gnu::visibility("default")]] inferlab::kernels::device::Driver* inferlab_open_driver();
