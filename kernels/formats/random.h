// Seeded values that are the same with every compiler and standard library.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/formats/format.h"

namespace inferlab::kernels {

// SplitMix64. The distributions of <random> differ between standard libraries.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t next() {
    uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
  }

  // In [0, n), for n up to 2^32.
  size_t below(size_t n) { return (next() >> 32) * n >> 32; }

  // In [0, 1).
  float uniform() { return static_cast<float>(next() >> 40) * 0x1p-24F; }

  // Close to the standard normal: a sum of four uniform values. Never exactly 0.
  float normal() {
    const uint64_t r = next();
    const auto sum = static_cast<float>((r & 0xffff) + (r >> 16 & 0xffff) + (r >> 32 & 0xffff) + (r >> 48));
    return (sum - 131070.5F) / 37837;
  }

  std::vector<float> normals(size_t n, float deviation = 1) {
    std::vector<float> values(n);
    for (float& v : values) v = deviation * normal();
    return values;
  }

 private:
  uint64_t state_;
};

// Weights distributed like a trained model's, at the speed of memcpy: a pool of blocks is encoded once,
// and tensors are drawn from it.
class WeightPool {
 public:
  WeightPool(const Format& format, uint64_t seed, size_t pool_values = size_t{1} << 20);

  // Whole blocks of the tensor that `seed` names, from `first_value` on. Pools of one seed and size give
  // the same weights in every format, but for each format's rounding.
  void fill(std::span<std::byte> out, uint64_t seed, size_t first_value = 0) const;

 private:
  const Format* format_;
  std::vector<std::byte> blocks_;
};

}  // namespace inferlab::kernels
