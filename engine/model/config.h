// A model's hyperparameters, and the GGUF keys that hold them.
#pragma once

#include "engine/files/gguf.h"
#include "engine/model/architecture.h"
#include "engine/model/tensor_specs.h"

namespace inferlab::engine {

// Slows RoPE down, for a longer context than the model first learned.
struct RopeScaling {
  float factor = 1;
  size_t yarn_context = 0;  // YaRN spares the frequencies that turn often within it; 0: linear scaling
  float magnitude = 1;      // of queries and keys, beyond YaRN's own

  bool operator==(const RopeScaling&) const = default;
};

struct Config {
  size_t layers = 0;
  size_t width = 0;
  size_t ffn_width = 0;  // of one expert, where there are experts
  size_t heads = 0;
  size_t kv_heads = 0;
  size_t head_size = 0;
  size_t vocabulary = 0;
  size_t trained_context = 0;
  float rope_base = 10000;
  float norm_epsilon = 1e-5F;
  bool tied_output = false;  // the embedding table is the output matrix too
  Architecture architecture = kLlama;

  size_t experts = 0;
  size_t experts_used = 0;  // by each token
  size_t shared_ffn_width = 0;
  bool normalise_experts = architecture.normalise_experts;

  size_t window = architecture.window;  // the positions that a query sees, its own among them; 0: all
  size_t window_period = architecture.window_period;     // the last of so many layers sees all; 0: none does
  float local_rope_base = architecture.local_rope_base;  // 0: rope_base
  float score_cap = architecture.score_cap;              // x becomes cap * tanh(x / cap); 0: none
  float logit_cap = architecture.logit_cap;              // likewise

  RopeScaling rope_scaling = {};
  bool rope_factors = false;                // a tensor divides each RoPE frequency, as in Llama 3.1
  bool fused_qkv = architecture.fused_qkv;  // one tensor holds the query, key and value projections
  bool qkv_bias = architecture.qkv_bias;
  bool attention_out_bias = architecture.attention_out_bias;

  // 0 for a layer that sees every position.
  [[nodiscard]] size_t window_of(size_t layer) const {
    return window_period > 0 && (layer + 1) % window_period == 0 ? 0 : window;
  }
  // What attention's scores are multiplied by.
  [[nodiscard]] float query_scale() const;
  bool operator==(const Config&) const = default;
};

// Throws unless the sizes are within the engine's limits and agree with each other.
void validate(const Config& config);

// Also checks that the file has exactly the tensors that the configuration implies, in the right shapes.
Config read_config(const Gguf& gguf);
void write_config(const Config& config, Metadata& metadata);

}  // namespace inferlab::engine
