// llama-bench's fields that describe a result, under every name that its formats and scripts give them.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace inferlab::lab {

struct BenchField {
  enum class Type : uint8_t { text, integer, flag };
  enum class Role : uint8_t { axis, fact };

  std::string_view name;
  Type type;
  Role role;
  std::string_view usual;         // in most builds
  std::string_view aliases = {};  // as keys, with spaces between
  std::string_view axis = name;   // in cells
};

// In llama-bench's order.
std::span<const BenchField> bench_fields();
// Null if it is none of them.
const BenchField* find_bench_field(std::string_view key);

// Until late 2024, and still in ik_llama.cpp, these flags stand in place of `backends`.
constexpr std::array<std::string_view, 8> kBackendFlags{"cuda",  "opencl", "vulkan", "kompute",
                                                        "metal", "sycl",   "rpc",    "blas"};

bool is_usual(std::string_view axis, std::string_view value);

}  // namespace inferlab::lab
