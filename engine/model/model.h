#pragma once

#include "engine/backend/backend.h"
#include "engine/files/gguf.h"
#include "engine/model/config.h"

namespace inferlab::engine {

// A model's weights on a back end, which must outlive it.
struct Model {
  // A matrix or a norm. What the model lacks is null.
  struct Module {
    std::unique_ptr<Weights> matrix;
    std::unique_ptr<Buffer> gain, bias;

    [[nodiscard]] Product into(View out) const { return {matrix.get(), out, false, bias.get()}; }
    [[nodiscard]] Product onto(View out) const { return {matrix.get(), out, true, bias.get()}; }
  };

  struct Modules {
    std::array<Module, kRoles> by_role;

    const Module& operator[](Role role) const { return by_role[static_cast<size_t>(role)]; }
    Module& operator[](Role role) { return by_role[static_cast<size_t>(role)]; }
  };

  Model(Gguf file, Backend& device);

  Backend* backend;
  Gguf gguf;
  Config config;
  std::vector<float> rope_factors;
  // Embeddings that are the output matrix too. A CPU reads them from the file: looked up in its mapping, they
  // would soon be resident twice.
  std::optional<kernels::Matrix> tied_embeddings;
  Modules ends;  // what lies before and after the layers
  std::vector<Modules> layers;
};

}  // namespace inferlab::engine
