#include "runners/gbench/results.h"

#include <nlohmann/json.hpp>

#include <numeric>
#include <set>

#include "runners/pattern.h"

namespace inferlab::lab::gbench {

Row read_row(const nlohmann::json& entry) {
  Row row{entry.at("name"), 0, entry.value("time_unit", "ns")};
  if (entry.value("error_occurred", false)) {
    row.status = Status::failed;
    row.message = entry.value("error_message", "");
  } else if (entry.value("skipped", false)) {
    row.status = Status::unsupported;
    row.message = entry.value("skip_message", "");
  } else if (const auto time = entry.find("real_time"); time != entry.end() && !time->is_null()) {
    row.time = *time;
  }
  if (entry.contains("run_type")) row.is_aggregate = entry["run_type"] == "aggregate";
  return row;
}

std::vector<Result> combine(std::span<const Row> rows) {
  static const Pattern suffixed("^(.+)_([^_/]+)$");
  std::set<std::string_view> names;
  for (const Row& row : rows) names.insert(row.name);
  std::vector<Result> results;
  std::map<std::string, size_t> places;
  for (const Row& row : rows) {
    const auto parts = suffixed.find(row.name);
    const std::string stem = parts ? (*parts)[1] : "";
    const std::string statistic = parts ? (*parts)[2] : "";
    if (row.is_aggregate.value_or(true) && (statistic == "BigO" || statistic == "RMS")) continue;
    // A benchmark's own name may end in _mean. The mean and the deviation come before any other aggregate.
    const bool aggregate = parts && row.is_aggregate.value_or(names.contains(stem + "_mean") &&
                                                              names.contains(stem + "_stddev"));
    const auto [place, added] = places.emplace(aggregate ? stem : row.name, results.size());
    if (added) results.emplace_back(Result{row, {}, {}}).row.name = place->first;
    Result& result = results[place->second];
    if (row.status != Status::ok) {
      result.row.status = row.status;
      result.row.message = row.message;
    } else if (!aggregate) {
      result.samples.push_back(row.time * seconds_in(row.unit).value_or(1) /
                               seconds_in(result.row.unit).value_or(1));
    } else if (statistic == "mean") {
      result.row.time = row.time;
    } else if (statistic == "stddev") {
      result.deviation = row.time;
    }
  }
  for (Result& result : results) {
    if (result.samples.empty()) continue;
    result.row.time = std::reduce(result.samples.begin(), result.samples.end()) /
                      static_cast<double>(result.samples.size());
  }
  return results;
}

}  // namespace inferlab::lab::gbench
