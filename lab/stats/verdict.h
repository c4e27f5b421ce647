#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace inferlab::lab {

// Worst first. Those before `inconclusive` block a gate.
enum class Verdict : uint8_t {
  wrong,
  failed,
  hung,
  missing,
  regressed,
  inconclusive,
  waived,
  improved,
  pass,
  added,
  unsupported
};

constexpr std::string_view name(Verdict verdict) {
  constexpr std::array<std::string_view, 11> kNames{"wrong",     "failed",       "hung",       "missing",
                                                    "regressed", "inconclusive", "waived",     "improved",
                                                    "pass",      "new",          "unsupported"};
  return kNames.at(static_cast<size_t>(verdict));
}

constexpr bool blocks(Verdict verdict) { return verdict < Verdict::inconclusive; }

}  // namespace inferlab::lab
