#pragma once

#include <span>
#include <vector>

#include "engine/token.h"
#include "kernels/formats/random.h"

namespace inferlab::engine {

// The defaults are llama.cpp's, and so is the order: top-k, top-p, then temperature.
struct SamplerOptions {
  float temperature = 0.8F;  // 0: always the likeliest token
  size_t top_k = 40;         // 0: no limit
  float top_p = 0.95F;
  uint64_t seed = 0;
};

class Sampler {
 public:
  Sampler(const SamplerOptions& options, size_t vocabulary);

  // Does not allocate. Throws if the logits hold a NaN.
  Token sample(std::span<const float> logits);

 private:
  struct Candidate {
    float logit;
    Token token;
  };

  void keep_top_k(std::span<const float> logits, size_t k);
  void keep_top_p(float peak);

  SamplerOptions options_;
  kernels::Random random_;
  std::vector<Candidate> candidates_;
};

}  // namespace inferlab::engine
