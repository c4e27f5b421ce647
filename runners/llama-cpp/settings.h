// The settings of llama.cpp that are axes of the matrix. They have the names of llama-bench's fields.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace inferlab {

struct LlamaSetting {
  enum class Kind : uint8_t { flag, type, count };

  std::string_view axis;
  Kind kind;
  std::string_view short_flag;  // of llama-bench, and of the lab
  std::string_view long_flag;   // of the lab
  std::string_view help;
};

inline constexpr std::array kLlamaSettings{
    LlamaSetting{"flash_attn", LlamaSetting::Kind::flag, "-fa", "--flash-attn", "Flash attention, 0 or 1"},
    LlamaSetting{"type_k", LlamaSetting::Kind::type, "-ctk", "--cache-type-k", "The type of cached keys"},
    LlamaSetting{"type_v", LlamaSetting::Kind::type, "-ctv", "--cache-type-v", "The type of cached values"},
    LlamaSetting{"n_gpu_layers", LlamaSetting::Kind::count, "-ngl", "--n-gpu-layers",
                 "Layers on the GPU (default all)"},
    LlamaSetting{"repack", LlamaSetting::Kind::flag, "-rtr", "--repack",
                 "Repack weights while loading, 0 or 1"},
    LlamaSetting{"n_batch", LlamaSetting::Kind::count, "-b", "--batch-size", "Tokens in a call"},
    LlamaSetting{"n_ubatch", LlamaSetting::Kind::count, "-ub", "--ubatch-size",
                 "Tokens that are computed together"}};

constexpr bool is_gpu(std::string_view backend) { return backend != "cpu" && backend != "blas"; }

}  // namespace inferlab
