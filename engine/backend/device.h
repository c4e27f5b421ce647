// What a device back end's operations share: the driver, memory, the choice of kernels and the profile.
#pragma once

#include "engine/backend/backend.h"
#include "kernels/device/driver.h"

namespace inferlab::engine {

namespace gpu = kernels::device;

struct DeviceBuffer : Buffer {
  std::shared_ptr<gpu::uchar> memory;
};

// Kernels count in 32 bits.
uint32_t narrow(size_t n);

class Device {
 public:
  // Memory that grows to the largest size asked for, and then loses what it held.
  struct Scratch {
    std::shared_ptr<gpu::uchar> memory;
    size_t size = 0;
  };

  Device(std::string_view driver_name, const BackendOptions& options);

  static float* data(const Buffer* buffer) {
    return buffer == nullptr
               ? nullptr
               : reinterpret_cast<float*>(static_cast<const DeviceBuffer*>(buffer)->memory.get());
  }
  static float* data(View view) { return data(view.buffer) + view.first_row * view.width; }

  std::shared_ptr<gpu::uchar> allocate(size_t bytes);

  template <class T = gpu::uchar>
  T* reserve(Scratch& scratch, size_t count) {
    if (count * sizeof(T) > scratch.size) {
      scratch = {};
      scratch = {allocate(count * sizeof(T)), count * sizeof(T)};
    }
    return reinterpret_cast<T*>(scratch.memory.get());
  }

  // Both are on record in a profile.
  void write(void* to, std::span<const std::byte> from);
  void read(const void* from, std::span<std::byte> to);

  template <gpu::Function Name>
  void launch(size_t groups, const gpu::Signature<Name>::Arguments& arguments,
              std::string_view type = "f32") {
    gpu::Launch launch{{Name, type}, narrow(groups)};
    static_assert(sizeof arguments <= sizeof launch.arguments);
    std::memcpy(launch.arguments.data(), &arguments, sizeof arguments);
    if (groups > 0) driver->launch(launch);
  }

  // The groups for so many work items.
  static size_t groups_for(size_t items) { return kernels::ceil_div(items, gpu::kGroup); }

  [[nodiscard]] kernels::Route route(kernels::Op op, std::string_view type, const kernels::Shape& shape,
                                     bool fine = false) const;

  // These run body, and record it while a profile is being taken.
  void timed(const kernels::Route& chosen, const kernels::Shape& shape, const auto& body) {
    if (!profile_) return body();
    record(record_of(chosen, shape), body);
  }
  // For an operation that has only one kernel.
  void timed(std::string_view op, View x, const auto& body) {
    if (!profile_) return body();
    record({op,
            "f32",
            {1, x.width, x.rows},
            std::string(op) + ".f32." + std::string(name),
            "the only kernel",
            0},
           body);
  }

  void begin_profile();
  std::vector<OpRecord> end_profile();
  double seconds_for(const std::function<void()>& work);

  std::string_view name;
  std::unique_ptr<gpu::Driver> driver;
  gpu::Description description = driver->describe();

 private:
  void record(OpRecord record, const auto& body) {
    driver->mark();
    body();
    driver->mark();
    profile_->push_back(std::move(record));
  }
  void copy(std::string_view direction, size_t bytes, const auto& body);

  std::vector<kernels::Kernel> kernels_;
  std::string family_;
  kernels::Request request_;
  size_t allocated_ = 0;
  std::optional<std::vector<OpRecord>> profile_;
  std::vector<double> marks_;
};

}  // namespace inferlab::engine
