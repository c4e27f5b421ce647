// Instruction sets: their names, their order, and which of them this host can run.
#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace inferlab::kernels {

// Within one architecture, later is preferred. A build may have no kernels for an ISA, and an extension has
// only those that it improves.
enum class Isa : uint8_t {
  scalar,
  avx,
  avx2,
  avxvnni,
  avx512,
  avx512vnni,
  avx512vbmi,
  avx512bf16,
  zen5,
  neon,
  neondot,
  neoni8mm
};

struct IsaInfo {
  Isa isa;
  std::string_view name;
  bool (*on_this_host)();
};

std::span<const IsaInfo> isas();
std::string_view name(Isa isa);
std::optional<Isa> find_isa(std::string_view name);

// All that dispatch knows about the machine.
struct Features {
  std::bitset<32> host;    // indexed by Isa
  std::optional<Isa> cap;  // the highest ISA that may be used

  [[nodiscard]] bool host_has(Isa isa) const { return host[static_cast<size_t>(isa)]; }
  [[nodiscard]] bool capped(Isa isa) const { return cap && isa > *cap; }
};

Features host_features(std::optional<Isa> cap = {});

}  // namespace inferlab::kernels
