#include "lab/import/records.h"

#include <algorithm>

#include "lab/import/llama_records.h"
#include "runners/choices.h"
#include "runners/pattern.h"

namespace inferlab::lab {
namespace {

void read_gbench_csv(const Record& record, Harvest& harvest) {
  static const Pattern no_time("_(cv|BigO|RMS)$");
  gbench::Row row{record.text({"name"}), 0,
                  record.has("time_unit") ? lower_case(record.text({"time_unit"})) : "ns"};
  if (!record.has("time_unit") && harvest.rows.empty())
    harvest.warn("there is no column time_unit, so times were taken to be in ns");
  row.line = harvest.numbers.line;
  row.message = record.text({"error_message"});
  if (record.text({"real_time"}).empty()) {
    if (row.message.empty()) row.message = "its real_time is empty";
    row.status = lower_case(record.text({"error_occurred"})) == "true" ? Status::failed : Status::unsupported;
  } else if (no_time.occurs_in(row.name) && !seconds_in(row.unit)) {
    return;
  } else {
    row.time = harvest.number(record, {"real_time"});
  }
  harvest.rows.push_back(std::move(row));
}

void read_hyperfine(const Record& record, Harvest& harvest) {
  const std::string command = record.text({"command"});
  Measurement m{command, {{"runner", "command"}, {"test", command}}, harvest.number(record, {"mean"}), "s"};
  if (!is_blank(record.text({"stddev"}))) m.spread = harvest.number(record, {"stddev"});
  m.take_samples(harvest.list(record.text({"times"})));
  if (record.text({"exit_codes"}).find_first_not_of("[0, ]") != std::string::npos) {
    m.status = Status::failed;
    m.message = "it ended with an error";
  }
  harvest.add(std::move(m));
}

// Where a unit does not say, a column has to.
bool is_rate(const std::string& unit, const std::string& better) {
  static const Pattern cost(
      R"((?i)^(?:[kmgt]i?b|b|bytes?|cycles.*|instructions|allocations|ppl|j|w|min|h|[mun]?s(?:ec)?(?:/| per ).+)$)");
  static const Pattern rate(R"((?i)^(?:[tfqr]ps|[kmgt]?(?:fl)?ops)$)");
  if (better == "higher" || better == "lower") return better == "higher";
  if (better.empty() && (more_is_better(unit) || more_is_better(lower_case(unit)) || rate.occurs_in(unit)))
    return true;
  if (better.empty() && (seconds_in(unit) || cost.occurs_in(unit))) return false;
  throw Error(
      R"(it is not known whether more "{}" is better; add a column "better" that says higher or lower)",
      unit);
}

void read_plain(const Record& record, Harvest& harvest) {
  static const std::map<std::string, std::string> spellings{
      {"sec", "s"},        {"seconds", "s"},    {"msec", "ms"},         {"milliseconds", "ms"},
      {"\xc2\xb5s", "us"}, {"\xce\xbcs", "us"}, {"microseconds", "us"}, {"nanoseconds", "ns"},
      {"tok/s", "t/s"},    {"tokens/s", "t/s"}};
  const std::string test = record.text({"test"});
  if (test.empty()) return harvest.warn("a row that names no test was left out");
  if (is_blank(record.text({"value"}))) return harvest.warn(test + " has no value");
  const Figure figure = harvest.figure(record.text({"value"}));
  Measurement m{test, {{"runner", "imported"}, {"test", test}}, figure.value, record.text({"unit"})};
  const std::string lower = lower_case(m.unit);
  m.unit = spellings.contains(lower)             ? spellings.at(lower)
           : seconds_in(lower) || lower == "t/s" ? lower
                                                 : m.unit;
  m.rate = is_rate(m.unit, lower_case(record.text({"better"})));
  m.spread = figure.spread;
  if (const std::string spread = record.text({"spread", "stddev"}); !is_blank(spread))
    m.spread = harvest.number(spread);
  m.commit = record.text({"commit"});
  m.label = record.text({"label", "branch"});
  if (const std::string time = record.text({"time", "date", "timestamp"}); !time.empty())
    m.time = read_time(time);
  if (const std::string host = record.text({"host"}); !host.empty()) m.facts["host"] = host;
  harvest.add(std::move(m));
}

RecordReader reader_for(const Record& r) {
  if (r.has("name") && r.has("real_time")) return read_gbench_csv;
  if (r.has("command") && r.has("mean")) return read_hyperfine;
  if (r.has("test") && r.has("value")) return read_plain;
  return llama_reader_for(r);
}

}  // namespace

bool is_known_header(const Record& header, bool spaced) {
  const auto known = std::ranges::count_if(header, [](const Field& f) {
    return is_llama_column(f) || f.key == "value" || f.key == "unit" || f.key == "time";
  });
  return reader_for(header) != nullptr && (!spaced || 4 * known >= 3 * std::ssize(header));
}

void read_record(const Record& record, Harvest& harvest) {
  const RecordReader reader = reader_for(record);
  if (reader == nullptr) throw Error("these are not the fields of any tool that the lab knows");
  reader(record, harvest);
}

}  // namespace inferlab::lab
