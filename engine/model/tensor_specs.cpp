#include "engine/model/tensor_specs.h"

#include <set>

#include "engine/error.h"
#include "engine/model/config.h"

namespace inferlab::engine {
namespace {

struct Lister {
  const Config* config;
  std::vector<TensorSpec> specs = {};
  std::string prefix = {};
  size_t layer = 0;

  void matrix(Role role, std::string_view name, size_t rows, size_t cols, bool bias = false,
              size_t parts = 1) {
    specs.push_back({role, layer, fmt::format("{}{}.weight", prefix, name), parts * rows, cols, parts});
    if (bias) add_bias(name, rows);
  }
  void norm(Role role, std::string_view name, size_t size) {
    matrix(role, name, 1, size);
    if (config->architecture.layer_norm) add_bias(name, size);
  }
  void add_bias(std::string_view name, size_t size) {
    specs.push_back({specs.back().role, layer, fmt::format("{}{}.bias", prefix, name), 1, size, 1, true});
  }
};

void list_attention(const Config& c, Lister& add) {
  const size_t queries = c.heads * c.head_size;
  const size_t keys = c.kv_heads * c.head_size;
  add.norm(Role::attention_norm, "attn_norm", c.width);
  if (c.fused_qkv) {
    add.matrix(Role::qkv, "attn_qkv", queries + 2 * keys, c.width, c.qkv_bias);
  } else {
    add.matrix(Role::query, "attn_q", queries, c.width, c.qkv_bias);
    add.matrix(Role::key, "attn_k", keys, c.width, c.qkv_bias);
    add.matrix(Role::value, "attn_v", keys, c.width, c.qkv_bias);
  }
  if (c.architecture.head_norms) {
    add.norm(Role::key_norm, "attn_k_norm", c.head_size);
    add.norm(Role::query_norm, "attn_q_norm", c.head_size);
  }
  add.matrix(Role::attention_out, "attn_output", c.width, queries, c.attention_out_bias);
  if (c.architecture.post_norms) add.norm(Role::attention_post_norm, "post_attention_norm", c.width);
}

void list_ffn(const Config& c, Lister& add) {
  const bool gated = c.architecture.gated;
  const bool routed = c.experts > 0;
  const size_t parts = routed ? c.experts : 1;
  add.norm(Role::ffn_norm, "ffn_norm", c.width);
  if (routed) add.matrix(Role::router, "ffn_gate_inp", c.experts, c.width);
  if (gated)
    add.matrix(Role::gate, routed ? "ffn_gate_exps" : "ffn_gate", c.ffn_width, c.width, false, parts);
  add.matrix(Role::up, routed ? "ffn_up_exps" : "ffn_up", c.ffn_width, c.width, !gated, parts);
  add.matrix(Role::down, routed ? "ffn_down_exps" : "ffn_down", c.width, c.ffn_width, !gated, parts);
  if (c.architecture.shared_expert) {
    add.matrix(Role::shared_router, "ffn_gate_inp_shexp", 1, c.width);
    add.matrix(Role::shared_gate, "ffn_gate_shexp", c.shared_ffn_width, c.width);
    add.matrix(Role::shared_up, "ffn_up_shexp", c.shared_ffn_width, c.width);
    add.matrix(Role::shared_down, "ffn_down_shexp", c.width, c.shared_ffn_width);
  }
  if (c.architecture.post_norms) add.norm(Role::ffn_post_norm, "post_ffw_norm", c.width);
}

}  // namespace

std::vector<TensorSpec> tensor_specs(const Config& c) {
  Lister add{&c};
  add.matrix(Role::embedding, "token_embd", c.vocabulary, c.width);
  if (c.architecture.positions == Positions::learned) {
    add.matrix(Role::positions, "position_embd", c.trained_context, c.width);
  }
  if (c.rope_factors) add.matrix(Role::rope_factors, "rope_freqs", 1, c.head_size / 2);
  add.norm(Role::output_norm, "output_norm", c.width);
  if (!c.tied_output) add.matrix(Role::output, "output", c.vocabulary, c.width);
  for (; add.layer < c.layers; ++add.layer) {
    add.prefix = fmt::format("blk.{}.", add.layer);
    list_attention(c, add);
    list_ffn(c, add);
  }
  return std::move(add.specs);
}

void check_tensors(const Config& config, const Tensors& tensors) {
  std::set<std::string> expected;
  for (const TensorSpec& spec : tensor_specs(config)) {
    const auto found = tensors.find(spec.name);
    if (found == tensors.end()) throw Error("tensor {} is missing", spec.name);
    if (found->second.rows != spec.rows || found->second.cols != spec.cols) {
      throw Error("tensor {} is {} by {}, but the model's settings make it {} by {}", spec.name,
                  found->second.rows, found->second.cols, spec.rows, spec.cols);
    }
    expected.insert(spec.name);
  }
  for (const auto& [name, matrix] : tensors) {
    if (!expected.contains(name)) {
      throw Error("tensor {} is not part of the {} architecture", name, config.architecture.name);
    }
  }
}

}  // namespace inferlab::engine
