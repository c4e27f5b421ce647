// A mixture of experts on the CPU. Tokens are grouped by expert, so each expert's weights are read once.
#pragma once

#include "engine/backend/cpu_products.h"

namespace inferlab::engine {

class CpuExperts {
 public:
  CpuExperts(CpuDevice& device, CpuProducts& products) : device_(&device), products_(&products) {}

  void mix(View x, View scores, const Experts& experts, View out);

 private:
  // One of the experts that a token goes to.
  struct Choice {
    uint32_t expert;
    float weight;
    uint32_t slot;  // among the choices of all tokens, in the order of their experts
  };

  void choose(View scores, const Experts& experts);
  void group(size_t experts, size_t used);

  CpuDevice* device_;
  CpuProducts* products_;
  std::vector<Choice> choices_;       // token by token
  std::vector<uint32_t> tokens_;      // by slot
  std::vector<uint32_t> first_slot_;  // by expert, and the end
  std::vector<Task> tasks_;
  Scratch shares_;
  Scratch hidden_;
  Scratch results_;
};

}  // namespace inferlab::engine
