// Matrix products on a device, by whichever route dispatch chooses.
#pragma once

#include "engine/backend/device.h"

namespace inferlab::engine {

class DeviceProducts {
 public:
  explicit DeviceProducts(Device& device) : device_(&device) {}

  std::unique_ptr<Weights> upload(const kernels::Matrix& matrix, size_t parts);
  // `rows` is on the device.
  void look_up(const Weights& table, const uint32_t* rows, float scale, View out);
  void matmul(View x, std::initializer_list<Product> products);
  void expand(View x, const Expansion& expansion, View out);
  void mix_experts(View x, View scores, const Experts& experts, View out);

  Observer observer;

 private:
  struct Stored;

  // With experts, `sharing` choices in turn have the same row, and a token has `used` choices.
  struct Input {
    const float* data;
    size_t rows, width;
    const uint32_t* choices = nullptr;
    size_t sharing = 1, used = 1;
    std::array<bool, kernels::kActivationNames.size()> prepared{};
    const uint32_t* lists = nullptr;  // of each expert's choices, once a route has needed them

    [[nodiscard]] size_t results() const { return rows * sharing; }
    [[nodiscard]] size_t tokens() const { return results() / used; }
  };

  struct Output {
    float* data;
    uint32_t delivery;
    const Buffer* bias = nullptr;
    kernels::Curve curve = kernels::Curve::silu;
    bool fine = false;
  };

  void expand(Input& input, const Expansion& expansion, float* out);
  void multiply(Input& input, const Weights& weights, const Output& output);
  void prepare(Input& input, kernels::Activations form, gpu::ProductArgs& args);
  void matvec(const Stored& weights, bool rounded, const gpu::ProductArgs& args);
  void dequant_gemm(Input& input, const Stored& weights, std::string_view staged, gpu::ProductArgs args);
  void show(const Input& input, const Stored& weights);

  Device* device_;
  std::array<Device::Scratch, kernels::kActivationNames.size()> inputs_, scales_;
  Device::Scratch decoded_, sums_, choices_, shares_, lists_, hidden_, results_;
};

}  // namespace inferlab::engine
