// The Llama family's hyperparameters and tensors, as GGUF names them.
#pragma once

#include <string>
#include <vector>

#include "engine/files/gguf.h"

namespace inferlab::engine {

struct Config {
  size_t layers;
  size_t width;
  size_t ffn_width;
  size_t heads;
  size_t kv_heads;
  size_t head_size;
  size_t vocabulary;
  size_t trained_context;
  float rope_base = 10000;
  float norm_epsilon = 1e-5F;
  bool tied_output = false;   // the embedding table is the output matrix too
  bool rope_factors = false;  // a tensor divides each RoPE frequency, as in Llama 3.1
};

enum class Role : uint8_t {
  embedding,
  rope_factors,
  output_norm,
  output,
  attention_norm,
  query,
  key,
  value,
  attention_out,
  ffn_norm,
  gate,
  up,
  down
};

struct TensorSpec {
  Role role;
  size_t layer;
  std::string name;
  std::string hugging_face_name;
  size_t rows;
  size_t cols;
};

// Throws unless the sizes are within the engine's limits and agree with each other.
void validate(const Config& config);

// Every tensor of a model, in file order.
std::vector<TensorSpec> tensor_specs(const Config& config);

// Also checks that the file has exactly the tensors that the configuration implies, in the right shapes.
Config read_config(const Gguf& gguf);
void write_config(const Config& config, Metadata& metadata);

void check_tensors(const Config& config, const Tensors& tensors);

}  // namespace inferlab::engine
