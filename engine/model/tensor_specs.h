// The tensors that a configuration implies, as GGUF names them.
#pragma once

#include <string>
#include <vector>

#include "engine/files/tensors.h"

namespace inferlab::engine {

struct Config;

// Those from attention_norm on belong to a layer. Those after key_norm do not feed its KV cache.
enum class Role : uint8_t {
  embedding,
  positions,
  rope_factors,
  output_norm,
  output,
  attention_norm,
  qkv,
  query,
  key,
  value,
  key_norm,
  query_norm,
  attention_out,
  attention_post_norm,
  ffn_norm,
  router,
  gate,
  up,
  down,
  shared_router,  // one row, whose sigmoid weighs the shared expert
  shared_gate,
  shared_up,
  shared_down,
  ffn_post_norm
};
inline constexpr size_t kRoles = static_cast<size_t>(Role::ffn_post_norm) + 1;

struct TensorSpec {
  Role role;
  size_t layer;
  std::string name;
  size_t rows;  // of all parts together; 1 for a vector
  size_t cols;
  size_t parts = 1;   // experts, one after another, of which a token uses Config::experts_used
  bool bias = false;  // added to the result of the tensor that has the same role

  [[nodiscard]] bool is_norm() const {
    using enum Role;
    return role == output_norm || role == attention_norm || role == key_norm || role == query_norm ||
           role == attention_post_norm || role == ffn_norm || role == ffn_post_norm;
  }
  [[nodiscard]] bool in_layer() const { return role >= Role::attention_norm; }
  // The last layer applies the others only to tokens whose logits are wanted.
  [[nodiscard]] bool feeds_cache() const { return in_layer() && role <= Role::key_norm; }
};

// Every tensor of a model, in file order.
std::vector<TensorSpec> tensor_specs(const Config& config);

// Throws unless these are exactly the model's tensors, in the right shapes.
void check_tensors(const Config& config, const Tensors& tensors);

}  // namespace inferlab::engine
