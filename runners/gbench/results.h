// Google Benchmark's rows, of any version and in any of its formats, as results.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <span>

#include "results-schema/records.h"

namespace inferlab::lab::gbench {

struct Row {
  std::string name;  // with an aggregate's suffix
  double time = 0;   // real time for an iteration
  std::string unit = {};
  Status status = Status::ok;
  std::string message = {};
  std::optional<bool> is_aggregate = {};  // only newer JSON says
  size_t line = 0;
};

struct Result {
  Row row;                      // the time is the mean over the repetitions
  std::vector<double> samples;  // none if there were only aggregates
  std::optional<double> deviation;
};

Row read_row(const nlohmann::json& entry);

// One for each benchmark, in the order of their first rows. Fitted complexities are left out.
std::vector<Result> combine(std::span<const Row> rows);

}  // namespace inferlab::lab::gbench
