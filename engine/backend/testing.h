// Helpers for the back ends' tests.
#pragma once

#include <cmath>
#include <numeric>

#include "engine/backend/backend.h"
#include "kernels/formats/random.h"

namespace inferlab::engine {

using Floats = std::vector<float>;

// A back end, and what a test has put on it.
class Rig {
 public:
  explicit Rig(const BackendOptions& options = {}, std::string_view name = "cpu")
      : backend_(make_backend(name, options)) {}

  Backend* operator->() const { return backend_.get(); }

  View rows(const Floats& values, size_t width) {
    return {buffers_.emplace_back(backend_->buffer_of(values)).get(), values.size() / width, width};
  }

  // The values must outlive the device.
  Weights* weights(const Floats& values, size_t cols, size_t parts = 1) {
    return weights({kernels::find_format("f32"), values.size() / cols, cols,
                    reinterpret_cast<const std::byte*>(values.data())},
                   parts);
  }
  Weights* weights(const kernels::Matrix& matrix, size_t parts = 1) {
    return weights_.emplace_back(backend_->upload(matrix, Backend::Use::multiply, parts)).get();
  }

  Floats read(View view) {
    const std::span<const float> values = backend_->read(view);
    return {values.begin(), values.end()};
  }

 private:
  std::unique_ptr<Backend> backend_;
  std::vector<std::unique_ptr<Buffer>> buffers_;
  std::vector<std::unique_ptr<Weights>> weights_;
};

// Three of seven experts for each of 150 tokens. No size fills a panel or a tile.
struct Mixture {
  static constexpr size_t kExperts = 7;
  static constexpr size_t kUsed = 3;
  static constexpr size_t kTokens = 150;
  static constexpr size_t kWidth = 70;
  static constexpr size_t kHidden = 300;

  kernels::Random random{1};
  Floats gate = random.normals(kExperts * kHidden * kWidth, 0.1F);
  Floats up = random.normals(gate.size(), 0.1F);
  Floats down = random.normals(gate.size(), 0.1F);
  Floats x = random.normals(kTokens * kWidth);
  Floats scores = random.normals(kTokens * kExperts);

  Floats on(Rig& device, bool normalise = true) const {
    const View out = device.rows(x, kWidth);
    const Experts experts{{device.weights(gate, kWidth, kExperts), device.weights(up, kWidth, kExperts)},
                          device.weights(down, kHidden, kExperts),
                          kUsed,
                          normalise};
    device->mix_experts(device.rows(x, kWidth), device.rows(scores, kExperts), experts, out);
    return device.read(out);
  }

  [[nodiscard]] Floats plain(bool normalise = true) const {
    const auto dot = [](const float* a, const float* b, size_t n) {
      return std::inner_product(a, a + n, b, 0.0F);
    };
    Floats out = x;
    for (size_t t = 0; t < kTokens; ++t) {
      std::vector<std::pair<float, size_t>> ranked(kExperts);
      for (size_t e = 0; e < kExperts; ++e) ranked[e] = {std::exp(scores[t * kExperts + e]), e};
      std::ranges::sort(ranked, std::greater{});
      float sum = 0;
      for (size_t i = 0; i < (normalise ? kUsed : kExperts); ++i) sum += ranked[i].first;
      for (const auto& [share, e] : std::span(ranked).first(kUsed)) {
        Floats hidden(kHidden);
        for (size_t i = 0; i < kHidden; ++i) {
          const float g = dot(&gate[(e * kHidden + i) * kWidth], &x[t * kWidth], kWidth);
          hidden[i] = g / (1 + std::exp(-g)) * dot(&up[(e * kHidden + i) * kWidth], &x[t * kWidth], kWidth);
        }
        for (size_t i = 0; i < kWidth; ++i) {
          out[t * kWidth + i] += share / sum * dot(&down[(e * kWidth + i) * kHidden], hidden.data(), kHidden);
        }
      }
    }
    return out;
  }
};

}  // namespace inferlab::engine
