#include "results-schema/records.h"

#include <array>
#include <numeric>

namespace inferlab::lab {

std::string_view name(Status status) {
  constexpr std::array<std::string_view, 5> kNames{"ok", "discarded", "unsupported", "failed", "hung"};
  return kNames.at(static_cast<size_t>(status));
}

double Arm::pass_seconds() const {
  const double passes = static_cast<double>(slices.size()) / static_cast<double>(workload.kinds.size());
  return std::accumulate(slices.begin(), slices.end(), 0.0) / passes;
}

}  // namespace inferlab::lab
