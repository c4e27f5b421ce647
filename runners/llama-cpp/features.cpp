#include "runners/llama-cpp/features.h"

#include <array>

namespace inferlab::llama {
namespace {

struct Feature {
  const char* name;  // in the line
  const char* flag;  // in /proc/cpuinfo
  const char* isa = nullptr;
};

// Families from oldest to newest.
constexpr std::array kFeatures{Feature{"AVX", "avx", "avx"},
                               Feature{"F16C", "f16c"},
                               Feature{"FMA", "fma"},
                               Feature{"AVX2", "avx2", "avx2"},
                               Feature{"AVX512", "avx512f", "avx512"},
                               Feature{"AVX512_VBMI", "avx512vbmi"},
                               Feature{"AVX512_VNNI", "avx512_vnni"},
                               Feature{"AVX512_BF16", "avx512_bf16"},
                               Feature{"AVX_VNNI", "avx_vnni"},
                               Feature{"AMX_INT8", "amx_int8"},
                               Feature{"NEON", "asimd", "neon"},
                               Feature{"DOTPROD", "asimddp"},
                               Feature{"MATMUL_INT8", "i8mm"},
                               Feature{"SVE", "sve"}};

bool says(const std::string& features, const std::string& name, char value) {
  return (' ' + features).find(' ' + name + " = " + value) != std::string::npos;
}

}  // namespace

std::string best_isa(const std::string& features) {
  std::string best = "scalar";
  for (const Feature& feature : kFeatures) {
    if (feature.isa != nullptr && says(features, feature.name, '1')) best = feature.isa;
  }
  return best;
}

std::vector<std::string> unused_features(const std::string& features, const std::set<std::string>& host) {
  // Older versions list all that they know of, and newer ones only what they use.
  const bool lists_all = says(features, "AVX", '0') || says(features, "NEON", '0');
  std::vector<std::string> unused;
  for (const auto& [name, flag, isa] : kFeatures) {
    const bool superseded = std::string(name) == "AVX_VNNI" && says(features, "AVX512_VNNI", '1');
    if (host.contains(flag) && !superseded &&
        (lists_all ? says(features, name, '0') : !says(features, name, '1')))
      unused.emplace_back(name);
  }
  return unused;
}

}  // namespace inferlab::llama
