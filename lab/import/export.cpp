#include "lab/import/export.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "lab/import/fields.h"
#include "lab/report/text.h"
#include "runners/choices.h"
#include "runners/llama-cpp/settings.h"
#include "runners/pattern.h"

namespace inferlab::lab {
namespace {

using Json = nlohmann::ordered_json;
using Measurements = std::span<const Measurement>;

std::string text_of(const Json& value) {
  return value.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::optional<Pattern::Match> bench_test(const Measurement& m) {
  static const Pattern test(R"(^(?=.)(?:pp(\d+))?\+?(?:tg(\d+))?(?:@d(\d+))?$)");
  return m.unit == "t/s" && !m.axes.contains("sequences") ? test.find(m.axes.at("test")) : std::nullopt;
}

// What was asked for, else what it resolved to, else what is usual. Scripts join on these, so none is null.
Json bench_value(const Measurement& m, const BenchField& field) {
  static const Pattern amount(R"(^(-?\d{1,18}(?:\.\d+)?) ?(GiB|MiB|B|M)?$)");
  const auto stated = [&](const Settings& settings, std::string_view key) {
    return settings.contains(key) ? std::optional(settings.find(key)->second) : std::nullopt;
  };
  std::string text =
      stated(m.axes, field.axis).value_or(stated(m.facts, field.axis).value_or(std::string(field.usual)));
  if (field.axis == "model" || (field.axis == "file" && text.empty())) {
    text = stated(m.axes, "model").value_or("");
    for (const char* axis : {"type", "isa"}) {
      if (m.axes.contains(axis)) text = fmt::format("{} {}", text, m.axes.at(axis));
    }
  }
  if (field.axis == "backend")
    std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::toupper(c); });
  if (field.type == BenchField::Type::text) return text;
  static const std::map<std::string, double> scales{
      {"", 1}, {"GiB", 1 << 30}, {"MiB", 1 << 20}, {"B", 1e9}, {"M", 1e6}};
  const auto parts = amount.find(text);
  const int64_t number = parts ? std::llround(std::stod((*parts)[1]) * scales.at((*parts)[2])) : 0;
  return field.type == BenchField::Type::flag && (number == 0 || number == 1) ? Json(number == 1)
                                                                              : Json(number);
}

Json bench_row(const Measurement& m) {
  constexpr size_t kHashLength = 8;  // the same for all: the compare script would cut them to the shortest
  const Pattern::Match test = bench_test(m).value();
  const auto count = [&](size_t group) { return test[group].empty() ? 0 : std::stoll(test[group]); };
  const auto tokens = static_cast<double>(count(1) + count(2));
  Json row{{"build_commit", m.commit.substr(0, kHashLength)}};
  for (const BenchField& field : bench_fields()) row[std::string(field.name)] = bench_value(m, field);
  const std::string backend = m.cell()["backend"];
  for (const std::string_view flag : kBackendFlags)
    row[std::string(flag)] = backend.find(flag) != std::string::npos;
  row["gpu_blas"] = is_gpu(backend);
  const double nanoseconds = 1e9 * tokens / m.value;
  row.update({{"n_prompt", count(1)},
              {"n_gen", count(2)},
              {"n_depth", count(3)},
              {"test_time", m.time},
              {"avg_ns", std::llround(nanoseconds)},
              {"stddev_ns", std::llround(nanoseconds * m.spread.value_or(0) / m.value)},
              {"avg_ts", m.value},
              {"stddev_ts", m.spread.value_or(0)}});
  return row;
}

std::string bench_json(Measurements measurements) {
  Json rows = Json::array();
  for (const Measurement& m : measurements) {
    Json row = bench_row(m);
    const double tokens = row["n_prompt"].get<double>() + row["n_gen"].get<double>();
    const std::vector<double> samples = m.samples.empty() ? std::vector{m.value} : m.samples;
    for (const double sample : samples) row["samples_ns"].push_back(std::llround(1e9 * tokens / sample));
    row["samples_ts"] = samples;
    rows.push_back(std::move(row));
  }
  return text_of(rows);
}

// Older scripts read the table "test", and newer ones "llama_bench".
std::string bench_sql(Measurements measurements) {
  static const Pattern quote("'");
  std::string out;
  for (const Measurement& m : measurements) {
    std::vector<std::string> names;
    std::vector<std::string> columns;
    std::vector<std::string> values;
    const Json row = bench_row(m);
    for (const auto& [name, value] : row.items()) {
      names.push_back(name);
      columns.push_back(name + (value.is_string()         ? " TEXT"
                                : value.is_number_float() ? " REAL"
                                                          : " INTEGER"));
      const std::string text = value.is_string()    ? value.get<std::string>()
                               : value.is_boolean() ? (value ? "1" : "0")
                                                    : value.dump();
      values.push_back(fmt::format("'{}'", quote.replace(printable(text), "''")));
    }
    if (out.empty()) {
      out = fmt::format(
          "CREATE TABLE IF NOT EXISTS llama_bench (\n  {}\n);\nCREATE VIEW IF NOT EXISTS test AS SELECT * "
          "FROM llama_bench;\n\n",
          fmt::join(columns, ",\n  "));
    }
    out += fmt::format("INSERT INTO llama_bench ({}) VALUES ({});\n", fmt::join(names, ", "),
                       fmt::join(values, ", "));
  }
  return out;
}

std::string name_of(const Measurement& m) {
  const std::string id = m.cell().id();
  const std::string& runner = m.axes.at("runner");
  return runner == "gbench" || runner == "imported" ? id.substr(runner.size() + 1) : id;
}

bool is_timed(const Measurement& m) { return seconds_in(m.unit) || (m.rate && !m.error); }

// A rate becomes the time for one of what it counts.
std::vector<Json> gbench_rows(Measurements measurements) {
  std::vector<Json> rows;
  for (const Measurement& m : measurements) {
    const std::vector<double> samples = m.samples.empty() ? std::vector{m.value} : m.samples;
    for (size_t i = 0; i < samples.size(); ++i) {
      const double time = 1e9 * (m.rate ? 1 / samples[i] : samples[i] * *seconds_in(m.unit));
      Json& row = rows.emplace_back(Json{{"name", name_of(m)},
                                         {"family_index", &m - measurements.data()},
                                         {"per_family_instance_index", 0},
                                         {"run_name", name_of(m)},
                                         {"run_type", "iteration"},
                                         {"repetitions", samples.size()},
                                         {"repetition_index", i},
                                         {"threads", 1},
                                         {"iterations", 1},
                                         {"real_time", time},
                                         {"cpu_time", time},
                                         {"time_unit", "ns"}});
      if (m.rate) row["items_per_second"] = samples[i];
    }
  }
  return rows;
}

std::string gbench_json(Measurements measurements) {
  const Measurement& last = measurements.back();
  return text_of({{"context",
                   {{"date", last.time},
                    {"host_name", last.facts.at("host")},
                    {"executable", "lab"},
                    {"commit", last.commit},
                    {"json_schema_version", 1}}},
                  {"benchmarks", gbench_rows(measurements)}});
}

std::string gbench_csv(Measurements measurements) {
  const std::vector<std::string> names{"name",           "iterations",       "real_time",        "cpu_time",
                                       "time_unit",      "bytes_per_second", "items_per_second", "label",
                                       "error_occurred", "error_message"};
  std::string out = csv_line(names);
  for (const Json& row : gbench_rows(measurements)) {
    std::vector<std::string> fields(names.size());
    std::ranges::transform(names, fields.begin(), [&](const std::string& name) {
      return !row.contains(name)     ? ""
             : row[name].is_string() ? row[name].get<std::string>()
                                     : row[name].dump();
    });
    out += csv_line(fields);
  }
  return out;
}

std::string plain_csv(Measurements measurements) {
  std::string out =
      csv_line({"commit", "time", "test", "value", "unit", "better", "spread", "label", "host"});
  for (const Measurement& m : measurements) {
    out += csv_line({m.commit, m.time, name_of(m), fmt::format("{:.12g}", m.value), m.unit,
                     m.rate ? "higher" : "lower", m.spread ? fmt::format("{:.6g}", *m.spread) : "", m.label,
                     m.facts.contains("host") ? m.facts.at("host") : ""});
  }
  return out;
}

}  // namespace

const ExportFormat& find_export_format(const std::string& name) {
  const auto is_bench_test = [](const Measurement& m) { return bench_test(m).has_value(); };
  static const std::vector<ExportFormat> formats{
      {"llama-bench-json", is_bench_test, bench_json},
      {"llama-bench-sql", is_bench_test, bench_sql},
      {"gbench-json", is_timed, gbench_json, true},
      {"gbench-csv", is_timed, gbench_csv, true},
      {"csv", [](const Measurement& /*any*/) { return true; }, plain_csv}};
  return find_choice("format", name, std::span(formats));
}

}  // namespace inferlab::lab
