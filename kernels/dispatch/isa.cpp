#include "kernels/dispatch/isa.h"

#include <algorithm>
#include <array>

#if defined(__x86_64__)
#define X86_HAS(feature) (__builtin_cpu_supports(feature) != 0)
#else
#define X86_HAS(feature) false
#endif

namespace inferlab::kernels {
namespace {

#if defined(__aarch64__)
constexpr bool kArm = true;
#else
constexpr bool kArm = false;
#endif

constexpr std::array kIsas{
    IsaInfo{Isa::scalar, "scalar", [] { return true; }},
    IsaInfo{Isa::avx, "avx", [] { return X86_HAS("avx"); }},
    // Every CPU with these two also has F16C, which older compilers cannot ask about.
    IsaInfo{Isa::avx2, "avx2", [] { return X86_HAS("avx2") && X86_HAS("fma"); }},
    IsaInfo{Isa::avx512, "avx512", [] { return X86_HAS("avx512bw") && X86_HAS("avx512vl"); }},
    IsaInfo{Isa::neon, "neon", [] { return kArm; }},
};

}  // namespace

std::span<const IsaInfo> isas() { return kIsas; }

std::string_view name(Isa isa) { return std::ranges::find(kIsas, isa, &IsaInfo::isa)->name; }

std::optional<Isa> find_isa(std::string_view name) {
  const auto* found = std::ranges::find(kIsas, name, &IsaInfo::name);
  return found == kIsas.end() ? std::nullopt : std::optional(found->isa);
}

Features host_features(std::optional<Isa> cap) {
  Features features{.host = {}, .cap = cap};
  for (const IsaInfo& info : kIsas) features.host[static_cast<size_t>(info.isa)] = info.on_this_host();
  return features;
}

}  // namespace inferlab::kernels
