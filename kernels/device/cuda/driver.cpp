// CUDA, on one stream. Launches are held back until something waits for them, so that a series that comes
// again, as a token's does, can go as one graph.
#include "kernels/device/driver.h"

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <fstream>
#include <utility>

#include "kernels/device/cuda/functions.h"

namespace inferlab::kernels::device {
namespace {

void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  cudaGetLastError();  // or a later call would report it again
  if (error == cudaErrorMemoryAllocation) throw OutOfMemory("out of device memory");
  throw std::runtime_error(cudaGetErrorString(error));
}

void check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw OutOfMemory("out of device memory, in cuBLAS");
  if (status != CUBLAS_STATUS_SUCCESS)
    throw std::runtime_error(fmt::format("cuBLAS: {}", cublasGetStatusString(status)));
}

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

template <class Handle, class Status>
Owned<Handle> own(Status (*destroy)(Handle), const auto& create) {
  Handle handle{};
  check(create(&handle));
  return {handle, destroy};
}

class Cuda final : public Driver {
 public:
  [[nodiscard]] Description describe() const override {
    cudaDeviceProp device{};
    check(cudaGetDeviceProperties(&device, 0));
    int version = 0;
    check(cudaDriverGetVersion(&version));
    std::string release;  // of the kernel module
    std::ifstream("/sys/module/nvidia/version") >> release;
    return {device.name,
            fmt::format("CUDA {}.{}{}{}", version / 1000, version % 1000 / 10,
                        release.empty() ? "" : ", NVIDIA ", release),
            false,
            device.totalGlobalMem,
            fmt::format("{:04x}:{:02x}:{:02x}.0", device.pciDomainID, device.pciBusID, device.pciDeviceID),
            fmt::format("cuBLAS {}.{}", CUBLAS_VER_MAJOR, CUBLAS_VER_MINOR)};
  }

  std::byte* allocate(size_t bytes) override {
    void* memory = nullptr;
    check(cudaMalloc(&memory, bytes));
    return static_cast<std::byte*>(memory);
  }

  void release(std::byte* memory) noexcept override {
    try {
      synchronize();
    } catch (const std::exception&) {
      failure_ = std::current_exception();
    }
    cudaFree(memory);
  }

  // From pageable memory, the bytes are staged before the call returns.
  void write(void* to, std::span<const std::byte> from) override {
    check(cudaMemcpyAsync(to, from.data(), from.size(), cudaMemcpyHostToDevice, flushed()));
  }

  void read(const void* from, std::span<std::byte> to) override {
    check(cudaMemcpyAsync(to.data(), from, to.size(), cudaMemcpyDeviceToHost, flushed()));
    synchronize();
  }

  void launch(const Launch& launch) override { held_.push_back(launch); }

  // cuBLAS goes by columns, so it sees the weights transposed.
  bool multiply(const GemmArgs& a, bool halves) override {
    if (!blas_) blas_ = own(cublasDestroy, cublasCreate);
    check(cublasSetStream(blas_.get(), flushed()));
    const cudaDataType type = halves ? CUDA_R_16F : CUDA_R_32F;
    const auto cols = static_cast<int>(a.row_runs * kRun);
    const float one = 1;
    const float zero = 0;
    check(cublasGemmEx(blas_.get(), CUBLAS_OP_T, CUBLAS_OP_N, static_cast<int>(a.rows),
                       static_cast<int>(a.tokens), cols, &one, a.weights, type, cols, a.x, type, cols, &zero,
                       a.sums, CUDA_R_32F, static_cast<int>(a.stride), CUBLAS_COMPUTE_32F,
                       CUBLAS_GEMM_DEFAULT));
    return true;
  }

  void synchronize() override { check(cudaStreamSynchronize(flushed())); }

  void mark() override {
    if (marked_ == events_.size()) events_.push_back(own(cudaEventDestroy, cudaEventCreate));
    check(cudaEventRecord(events_[marked_++].get(), flushed()));
  }

  void take_marks(std::vector<double>& seconds) override {
    synchronize();
    seconds.clear();
    for (const Owned<cudaEvent_t>& event : std::span(events_).first(std::exchange(marked_, 0))) {
      float milliseconds = 0;
      check(cudaEventElapsedTime(&milliseconds, events_.front().get(), event.get()));
      seconds.push_back(milliseconds / 1e3);
    }
  }

 private:
  // A series of kernels. It has a graph from the second time that it comes.
  struct Series {
    std::vector<Launch> launches;
    Owned<cudaGraph_t> graph{};
    Owned<cudaGraphExec_t> executable{};
    std::vector<cudaGraphNode_t> nodes{};
  };

  void with_parameters(Launch& launch, const auto& use) const {
    void* arguments = launch.arguments.data();
    check(use(cudaKernelNodeParams{functions_.at(launch.kernel), dim3(static_cast<unsigned>(launch.groups)),
                                   dim3(kGroup), 0, &arguments, nullptr}));
  }

  void build(Series& series) const {
    series.graph = own(cudaGraphDestroy, [](cudaGraph_t* graph) { return cudaGraphCreate(graph, 0); });
    series.nodes.resize(series.launches.size());
    for (size_t i = 0; i < series.nodes.size(); ++i) {
      with_parameters(series.launches[i], [&](const cudaKernelNodeParams& parameters) {
        return cudaGraphAddKernelNode(&series.nodes[i], series.graph.get(),
                                      i > 0 ? &series.nodes[i - 1] : nullptr, i > 0 ? 1 : 0, &parameters);
      });
    }
    series.executable = own(cudaGraphExecDestroy, [&](cudaGraphExec_t* executable) {
      return cudaGraphInstantiateWithFlags(executable, series.graph.get(), 0);
    });
  }

  // Only the nodes that have the position in them change from token to token.
  void replay(Series& series) {
    if (!series.executable) build(series);
    for (size_t i = 0; i < held_.size(); ++i) {
      if (series.launches[i] == held_[i]) continue;
      with_parameters(series.launches[i] = held_[i], [&](const cudaKernelNodeParams& parameters) {
        return cudaGraphExecKernelNodeSetParams(series.executable.get(), series.nodes[i], &parameters);
      });
    }
    check(cudaGraphLaunch(series.executable.get(), stream_.get()));
  }

  // The stream, with all launches on it.
  cudaStream_t flushed() {
    constexpr size_t kShortestGraph = 16;
    constexpr size_t kMostSeries = 8;
    if (failure_) std::rethrow_exception(failure_);
    const auto known = std::ranges::find_if(series_, [&](const Series& series) {
      return std::ranges::equal(series.launches, held_, {}, &Launch::kernel, &Launch::kernel);
    });
    if (known != series_.end()) {
      replay(*known);
    } else {
      for (Launch& launch : held_) {
        with_parameters(launch, [&](const cudaKernelNodeParams& p) {
          return cudaLaunchKernel(p.func, p.gridDim, p.blockDim, p.kernelParams, 0, stream_.get());
        });
      }
      if (held_.size() >= kShortestGraph) series_.push_back({held_});
      if (series_.size() > kMostSeries) series_.pop_front();
    }
    held_.clear();
    return stream_.get();
  }

  Owned<cudaStream_t> stream_ = own(cudaStreamDestroy, cudaStreamCreate);
  Owned<cublasHandle_t> blas_;
  std::map<KernelId, void*> functions_ = cuda_functions();
  std::vector<Launch> held_;
  std::deque<Series> series_;
  std::vector<Owned<cudaEvent_t>> events_;
  size_t marked_ = 0;
  std::exception_ptr failure_;  // that release() could not throw
};

}  // namespace
}  // namespace inferlab::kernels::device

inferlab::kernels::device::Driver* inferlab_open_driver() {
  int version = 0;
  if (cudaDriverGetVersion(&version) != cudaSuccess || version == 0) {
    throw std::runtime_error("no NVIDIA driver is installed");
  }
  return new inferlab::kernels::device::Cuda();
}
