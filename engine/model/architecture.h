// What sets one family of models apart from another. The defaults for keys that a file lacks are llama.cpp's.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace inferlab::engine {

// RoPE turns either neighbours in a head, or its two halves, against each other.
enum class Positions : uint8_t { rope_pairs, rope_halves, learned };
enum class Presence : uint8_t { never, optional, always };

struct Architecture {
  std::string_view name;  // as in GGUF
  Positions positions = Positions::rope_halves;
  bool layer_norm = false;  // in place of RMS norm, and with a bias
  bool head_norms = false;  // of each query and key
  bool post_norms = false;  // of what attention and the FFN add to the residual
  bool scaled_embedding = false;
  bool gelu = false;  // in place of SiLU
  bool gated = true;  // an FFN with no gate has biases
  // A file's own tensors decide these three.
  bool fused_qkv = false;
  bool qkv_bias = false;
  bool attention_out_bias = false;
  Presence output_matrix = Presence::optional;

  Presence experts = Presence::never;
  bool normalise_experts = true;  // the chosen experts' weights sum to 1
  bool shared_expert = false;

  bool windows = false;  // whether a file's sliding window counts
  size_t window = 0;
  size_t window_period = 0;
  float local_rope_base = 0;  // of windowed layers, which are then not stretched; 0: as the other layers
  float score_cap = 0;
  float logit_cap = 0;
  // GGUF has no key for it: the model with this many layers scales queries by width / heads, not head size.
  size_t layers_of_27b = 0;

  bool operator==(const Architecture&) const = default;
};

// Mistral and Mixtral are "llama" too.
inline constexpr Architecture kLlama{
    .name = "llama", .positions = Positions::rope_pairs, .experts = Presence::optional, .windows = true};
inline constexpr Architecture kQwen2{.name = "qwen2", .qkv_bias = true};
inline constexpr Architecture kQwen2Moe{.name = "qwen2moe",
                                        .qkv_bias = true,
                                        .output_matrix = Presence::always,
                                        .experts = Presence::always,
                                        .normalise_experts = false,
                                        .shared_expert = true};
inline constexpr Architecture kQwen3{.name = "qwen3", .head_norms = true};
inline constexpr Architecture kQwen3Moe{.name = "qwen3moe", .head_norms = true, .experts = Presence::always};
inline constexpr Architecture kGemma2{.name = "gemma2",
                                      .post_norms = true,
                                      .scaled_embedding = true,
                                      .gelu = true,
                                      .output_matrix = Presence::never,
                                      .windows = true,
                                      .window = 4096,
                                      .window_period = 2,
                                      .score_cap = 50,
                                      .logit_cap = 30,
                                      .layers_of_27b = 46};
inline constexpr Architecture kGemma3{.name = "gemma3",
                                      .head_norms = true,
                                      .post_norms = true,
                                      .scaled_embedding = true,
                                      .gelu = true,
                                      .windows = true,
                                      .window_period = 6,
                                      .local_rope_base = 1e4F,
                                      .layers_of_27b = 62};
inline constexpr Architecture kGpt2{.name = "gpt2",
                                    .positions = Positions::learned,
                                    .layer_norm = true,
                                    .gelu = true,
                                    .gated = false,
                                    .fused_qkv = true,
                                    .qkv_bias = true,
                                    .attention_out_bias = true};

inline constexpr std::array kArchitectures{kLlama,    kQwen2,  kQwen2Moe, kQwen3,
                                           kQwen3Moe, kGemma2, kGemma3,   kGpt2};

}  // namespace inferlab::engine
