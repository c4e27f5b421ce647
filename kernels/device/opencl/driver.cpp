// OpenCL 1.2. Each kernel is compiled when it is first launched.
#include "kernels/device/driver.h"

#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_TARGET_OPENCL_VERSION 120
#include <CL/opencl.hpp>
#include <fmt/format.h>

#include <bit>
#include <map>

namespace inferlab::kernels::device {
namespace {

// OpenCL has buffers where others have pointers. A pointer here is a buffer's number above an offset.
constexpr int kOffsetBits = 40;

template <class Args, class... Nulls>
constexpr size_t leading_pointers() {
  if constexpr (requires { Args{Nulls{}..., nullptr}; }) {
    return leading_pointers<Args, Nulls..., std::nullptr_t>();
  }
  return sizeof...(Nulls);
}

decltype(auto) checked(auto&& call) {
  try {
    return call();
  } catch (const cl::BuildError& error) {
    throw std::runtime_error("OpenCL cannot compile a kernel: " + error.getBuildLog().at(0).second);
  } catch (const cl::Error& error) {
    const std::string message = fmt::format("{} failed with error {}", error.what(), error.err());
    if (error.err() == CL_MEM_OBJECT_ALLOCATION_FAILURE)
      throw OutOfMemory("out of device memory: " + message);
    throw std::runtime_error(message);
  }
}

cl::Device choose_device() {
  cl_uint count = 0;
  clGetPlatformIDs(0, nullptr, &count);
  std::vector<cl::Platform> platforms;
  if (count > 0) cl::Platform::get(&platforms);
  for (const cl_device_type type : {cl_device_type{CL_DEVICE_TYPE_GPU}, cl_device_type{CL_DEVICE_TYPE_ALL}}) {
    for (const cl::Platform& platform : platforms) {
      cl_device_id id = nullptr;
      if (clGetDeviceIDs(platform(), type, 1, &id, nullptr) == CL_SUCCESS) return cl::Device(id);
    }
  }
  throw std::runtime_error(count == 0 ? "no OpenCL driver is installed" : "no OpenCL driver has a device");
}

class OpenCl final : public Driver {
 public:
  OpenCl() {
    if (device_.getInfo<CL_DEVICE_ADDRESS_BITS>() != 64)
      throw std::runtime_error("the device has 32-bit addresses");
    each_kernel([&]<Function Name, class F>() {
      programs_.emplace(KernelId{Name, F::kName},
                        Program{Signature<Name>::kName, Signature<Name>::kArguments,
                                leading_pointers<typename Signature<Name>::Arguments>(),
                                Signature<Name>::kShared, kStorage<F>});
    });
  }
  OpenCl(const OpenCl&) = delete;
  OpenCl& operator=(const OpenCl&) = delete;
  ~OpenCl() override { clFinish(queue_()); }

  [[nodiscard]] Description describe() const override {
    const cl::Platform platform(device_.getInfo<CL_DEVICE_PLATFORM>());
    cl_device_pci_bus_info_khr pci{};
    const bool on_bus =
        clGetDeviceInfo(device_(), CL_DEVICE_PCI_BUS_INFO_KHR, sizeof pci, &pci, nullptr) == CL_SUCCESS;
    return {device_.getInfo<CL_DEVICE_NAME>(),
            platform.getInfo<CL_PLATFORM_NAME>() + " " + device_.getInfo<CL_DRIVER_VERSION>(),
            (device_.getInfo<CL_DEVICE_TYPE>() & CL_DEVICE_TYPE_CPU) != 0,
            device_.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>(),
            on_bus ? fmt::format("{:04x}:{:02x}:{:02x}.{}", pci.pci_domain, pci.pci_bus, pci.pci_device,
                                 pci.pci_function)
                   : ""};
  }

  std::byte* allocate(size_t bytes) override {
    if (const size_t most = device_.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>(); bytes > most) {
      throw OutOfMemory(
          fmt::format("out of device memory: {} MiB are needed in one piece, and the driver allows {}",
                      bytes >> 20, most >> 20));
    }
    const size_t number = buffers_.rbegin()->first + 1;
    buffers_[number] = checked([&] { return cl::Buffer(context_, CL_MEM_READ_WRITE, bytes); });
    return std::bit_cast<std::byte*>(number << kOffsetBits);
  }

  void release(std::byte* memory) noexcept override {
    buffers_.erase(std::bit_cast<size_t>(memory) >> kOffsetBits);
  }

  void write(void* to, std::span<const std::byte> from) override {
    checked([&] { queue_.enqueueWriteBuffer(buffer(to), CL_TRUE, offset(to), from.size(), from.data()); });
  }

  void read(const void* from, std::span<std::byte> to) override {
    checked([&] { queue_.enqueueReadBuffer(buffer(from), CL_TRUE, offset(from), to.size(), to.data()); });
  }

  void launch(const Launch& launch) override {
    checked([&] {
      Program& program = programs_.at(launch.kernel);
      if (program.kernel() == nullptr) program.kernel = compile(program);
      std::array<const void*, Launch::kMostPointers> pointers{};
      std::array<cl_ulong, Launch::kMostPointers> offsets{};
      std::memcpy(static_cast<void*>(pointers.data()), launch.arguments.data(), 8 * program.pointers);
      for (cl_uint i = 0; i < pointers.size(); ++i) {
        program.kernel.setArg(i, buffer(pointers[i]));
        offsets[i] = offset(pointers[i]);
      }
      program.kernel.setArg(Launch::kMostPointers, sizeof offsets, offsets.data());
      program.kernel.setArg(Launch::kMostPointers + 1, 4 * Launch::kMostScalars,
                            &launch.arguments[8 * program.pointers]);
      queue_.enqueueNDRangeKernel(program.kernel, cl::NullRange, {launch.groups * kGroup}, {kGroup});
    });
  }

  void synchronize() override {
    checked([&] { queue_.finish(); });
  }

  void mark() override {
    checked([&] {
      queue_.enqueueMarkerWithWaitList(nullptr, &marks_.emplace_back());
      queue_.flush();
    });
  }

  void take_marks(std::vector<double>& seconds) override {
    synchronize();
    const auto time = [](const cl::Event& event) {
      return checked([&] { return event.getProfilingInfo<CL_PROFILING_COMMAND_END>(); });
    };
    seconds.clear();
    for (const cl::Event& event : marks_)
      seconds.push_back(1e-9 * static_cast<double>(time(event) - time(marks_.front())));
    marks_.clear();
  }

 private:
  struct Program {
    std::string_view function, arguments;
    size_t pointers, shared;
    Storage storage;
    cl::Kernel kernel{};
  };

  [[nodiscard]] const cl::Buffer& buffer(const void* p) const {
    return buffers_.at(std::bit_cast<size_t>(p) >> kOffsetBits);
  }
  static size_t offset(const void* p) { return std::bit_cast<size_t>(p) % (size_t{1} << kOffsetBits); }

  [[nodiscard]] cl::Kernel compile(const Program& p) const {
    const Storage& s = p.storage;
    const std::string definitions = fmt::format(
        "#define FUNCTION {}\n#define ARGUMENTS {}\n#define POINTERS {}\n#define SHARED_FLOATS {}\n"
        "#define STORAGE {{{}, {}, {}, {}, {}, {}, {}, {}, {}, {}UL, {}UL}}\n",
        p.function, p.arguments, p.pointers, p.shared, s.kind, s.bits, s.zero, s.groups, s.block_runs,
        s.scale_bytes, s.scale_zero, s.mins, s.power, s.low_levels, s.high_levels);
    const cl::Program program(context_, cl::Program::Sources{
                                            definitions,
#include "source.inc"
                                        });
    program.build("-cl-std=CL1.2 -w");
    return {program, "entry"};
  }

  cl::Device device_ = choose_device();
  cl::Context context_{device_};
  cl::CommandQueue queue_{context_, device_, CL_QUEUE_PROFILING_ENABLE};
  std::map<size_t, cl::Buffer> buffers_{{0, cl::Buffer()}};  // the first is null
  std::map<KernelId, Program> programs_;
  std::vector<cl::Event> marks_;
};

}  // namespace
}  // namespace inferlab::kernels::device

inferlab::kernels::device::Driver* inferlab_open_driver() {
  using namespace inferlab::kernels::device;
  return checked([] { return new OpenCl(); });
}
