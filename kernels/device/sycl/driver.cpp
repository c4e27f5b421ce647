// SYCL 2020, with device pointers and one queue that keeps its order.
#include "kernels/device/driver.h"

#include <map>

#include "kernels/device/sycl/prelude.h"

namespace inferlab::kernels::device {

template <Function Name, class F>
struct Entry {
  Signature<Name>::Arguments arguments;
  sycl::local_accessor<Four, 1> shared;

  [[sycl::reqd_sub_group_size(kTeam)]] void operator()(sycl::nd_item<1> item) const {
    constexpr Storage kOwn = kStorage<F>;
    run<Name>(
        {static_cast<uint>(item.get_group(0)), static_cast<uint>(item.get_local_id(0)), shared[0].at, item},
        kOwn, arguments);
  }

  static void submit(sycl::queue& queue, const Launch& launch) {
    queue.submit([&](sycl::handler& handler) {
      Entry entry{{}, {sycl::range<1>(Signature<Name>::kShared / 4 + 1), handler}};
      std::memcpy(&entry.arguments, launch.arguments.data(), sizeof entry.arguments);
      handler.parallel_for(sycl::nd_range<1>(launch.groups * kGroup, kGroup), entry);
    });
  }
};

namespace {

void rethrow(const sycl::exception_list& errors) {
  for (const std::exception_ptr& error : errors) std::rethrow_exception(error);
}

class Sycl final : public Driver {
 public:
  Sycl() {
    each_kernel([&]<Function Name, class F>() { submitters_[{Name, F::kName}] = Entry<Name, F>::submit; });
  }

  [[nodiscard]] Description describe() const override {
    namespace info = sycl::info::device;
    const sycl::device device = queue_.get_device();
    return {device.get_info<info::name>(),
            device.get_platform().get_info<sycl::info::platform::name>() + " " +
                device.get_info<info::driver_version>(),
            device.is_cpu(), device.get_info<info::global_mem_size>(),
            device.has(sycl::aspect::ext_intel_pci_address)
                ? device.get_info<sycl::ext::intel::info::device::pci_address>()
                : ""};
  }

  std::byte* allocate(size_t bytes) override {
    auto* memory = sycl::aligned_alloc_device<std::byte>(64, bytes, queue_);
    if (memory == nullptr) throw OutOfMemory("out of device memory");
    return memory;
  }

  void release(std::byte* memory) noexcept override {
    queue_.wait();
    sycl::free(memory, queue_);
  }

  void write(void* to, std::span<const std::byte> from) override {
    queue_.memcpy(to, from.data(), from.size()).wait_and_throw();
  }
  void read(const void* from, std::span<std::byte> to) override {
    queue_.memcpy(to.data(), from, to.size()).wait_and_throw();
  }
  void launch(const Launch& launch) override { submitters_.at(launch.kernel)(queue_, launch); }
  void synchronize() override { queue_.wait_and_throw(); }
  void mark() override {
    marks_.push_back(queue_.single_task([] {}));
  }

  void take_marks(std::vector<double>& seconds) override {
    synchronize();
    const auto time = [](const sycl::event& event) {
      return event.get_profiling_info<sycl::info::event_profiling::command_end>();
    };
    seconds.clear();
    for (const sycl::event& event : marks_)
      seconds.push_back(1e-9 * static_cast<double>(time(event) - time(marks_.front())));
    marks_.clear();
  }

 private:
  sycl::queue queue_{sycl::default_selector_v,
                     rethrow,
                     {sycl::property::queue::in_order(), sycl::property::queue::enable_profiling()}};
  std::map<KernelId, void (*)(sycl::queue&, const Launch&)> submitters_;
  std::vector<sycl::event> marks_;
};

}  // namespace
}  // namespace inferlab::kernels::device

inferlab::kernels::device::Driver* inferlab_open_driver() { return new inferlab::kernels::device::Sycl(); }
