// A result as another tool gives it, or as the lab gives it to another tool.
#pragma once

#include "results-schema/records.h"

namespace inferlab::lab {

struct Measurement {
  std::string test;  // as the tool names it
  Settings axes;     // the runner, the test as cells spell it, the model and each setting that was stated
  double value = 0;
  std::string unit = {};
  bool rate = false;                  // more is better
  std::optional<double> spread = {};  // the deviation of its repetitions
  std::optional<double> error = {};   // the standard error of a measure of quality
  std::vector<double> samples = {};
  Status status = Status::ok;
  std::string message = {};  // why there is no value

  std::string label = {};  // what the text calls its side: "master"
  std::string commit = {};
  std::string time = {};  // ISO 8601, UTC
  Settings facts =
      {};  // that do not tell one cell from another, by llama-bench's names: cpu_info, model_size
  size_t line = 0;

  // Without the settings that have their usual values.
  [[nodiscard]] Cell cell() const;
  [[nodiscard]] Arm arm(std::string build, Cell as) const;
  // Sets the samples, and the spread if there are several.
  void take_samples(std::vector<double> values);
};

}  // namespace inferlab::lab
