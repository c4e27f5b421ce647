#include "lab/import/measurement.h"

#include <cmath>

#include "lab/import/fields.h"
#include "lab/stats/rule.h"

namespace inferlab::lab {

Cell Measurement::cell() const {
  Cell cell;
  for (const auto& [axis, setting] : axes) {
    if (!is_usual(axis, setting)) cell.set(axis, setting);
  }
  return cell;
}

Arm Measurement::arm(std::string build, Cell as) const {
  Arm arm{std::move(build),
          std::move(as),
          status,
          message,
          {.inputs = "", .work = 1, .unit = unit, .kinds = {0}, .rate = rate},
          facts,
          {},
          {}};
  if (status != Status::ok) return arm;
  for (const double sample : samples.empty() ? std::vector{value} : samples) {
    arm.slices.push_back(static_cast<float>(arm.workload.seconds(sample)));
  }
  arm.metrics[kReportedSeconds] = arm.workload.seconds(value);
  if (spread) arm.metrics[kReportedSpread] = *spread / value;
  if (error) arm.metrics[kReportedError] = *error / value;
  return arm;
}

void Measurement::take_samples(std::vector<double> values) {
  samples = std::move(values);
  if (samples.size() > 1) spread = estimate(samples).error * std::sqrt(samples.size());
}

}  // namespace inferlab::lab
