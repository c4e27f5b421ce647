#include "results-schema/records.h"

#include <array>

#include "results-schema/median.h"

namespace inferlab::lab {

std::string_view name(Status status) {
  constexpr std::array<std::string_view, 5> kNames{"ok", "discarded", "unsupported", "failed", "hung"};
  return kNames.at(static_cast<size_t>(status));
}

double Arm::pass_seconds() const {
  if (const auto reported = metrics.find(kReportedSeconds); reported != metrics.end())
    return reported->second;
  std::map<int, std::vector<double>> by_kind;
  for (size_t i = 0; i < slices.size(); ++i) {
    by_kind[workload.kinds[i % workload.kinds.size()]].push_back(slices[i]);
  }
  double seconds = 0;
  for (const auto& [kind, times] : by_kind) seconds += median(times) * static_cast<double>(times.size());
  return seconds * static_cast<double>(workload.kinds.size()) / static_cast<double>(slices.size());
}

}  // namespace inferlab::lab
