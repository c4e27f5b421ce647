#include "kernels/dispatch/isa.h"

#include <algorithm>
#include <array>

#if defined(__x86_64__)
#define X86_HAS(feature) (__builtin_cpu_supports(feature) != 0)
#else
#define X86_HAS(feature) false
#endif

#if defined(__aarch64__)
#include <sys/auxv.h>
#define ARM_HAS(word, bit) ((getauxval(word) & (bit)) != 0)
#else
#define ARM_HAS(word, bit) false
#endif

namespace inferlab::kernels {
namespace {

// Every CPU with these two also has F16C, which older compilers cannot ask about.
bool has_avx2() { return X86_HAS("avx2") && X86_HAS("fma"); }
bool has_avx512() { return has_avx2() && X86_HAS("avx512bw") && X86_HAS("avx512dq") && X86_HAS("avx512vl"); }
bool has_avx512vnni() { return has_avx512() && X86_HAS("avx512vnni"); }
bool has_avx512vbmi() { return has_avx512vnni() && X86_HAS("avx512vbmi"); }
bool has_avx512bf16() { return has_avx512vbmi() && X86_HAS("avx512bf16"); }
bool has_neondot() { return ARM_HAS(AT_HWCAP, HWCAP_ASIMDDP); }

constexpr std::array kIsas{
    IsaInfo{Isa::scalar, "scalar", [] { return true; }},
    IsaInfo{Isa::avx, "avx", [] { return X86_HAS("avx"); }},
    IsaInfo{Isa::avx2, "avx2", has_avx2},
    IsaInfo{Isa::avxvnni, "avxvnni", [] { return has_avx2() && X86_HAS("avxvnni"); }},
    IsaInfo{Isa::avx512, "avx512", has_avx512},
    IsaInfo{Isa::avx512vnni, "avx512vnni", has_avx512vnni},
    IsaInfo{Isa::avx512vbmi, "avx512vbmi", has_avx512vbmi},
    IsaInfo{Isa::avx512bf16, "avx512bf16", has_avx512bf16},
    // Only AMD has the first, and only since Zen 5 the second.
    IsaInfo{Isa::zen5, "zen5",
            [] { return has_avx512bf16() && X86_HAS("sse4a") && X86_HAS("avx512vp2intersect"); }},
    IsaInfo{Isa::neon, "neon", [] { return ARM_HAS(AT_HWCAP, HWCAP_ASIMD); }},
    IsaInfo{Isa::neondot, "neondot", has_neondot},
    IsaInfo{Isa::neoni8mm, "neoni8mm", [] { return has_neondot() && ARM_HAS(AT_HWCAP2, HWCAP2_I8MM); }},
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
