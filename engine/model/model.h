#pragma once

#include "engine/backend/backend.h"
#include "engine/files/gguf.h"
#include "engine/model/config.h"

namespace inferlab::engine {

// A model's weights on a back end, which must outlive it.
struct Model {
  struct Layer {
    std::unique_ptr<Buffer> attention_norm, ffn_norm;
    std::unique_ptr<Weights> query, key, value, attention_out, gate, up, down;
  };

  Model(Gguf file, Backend& device);

  Backend* backend;
  Gguf gguf;
  Config config;
  std::vector<float> rope_frequencies;  // radians per position, for each pair in a head
  std::unique_ptr<Weights> embedding, output;
  std::unique_ptr<Buffer> output_norm;
  std::vector<Layer> layers;
};

// The RoPE frequencies before any factors.
std::vector<float> base_frequencies(const Config& config);

}  // namespace inferlab::engine
