#include "lab/import/harvest.h"

#include <cmath>
#include <utility>

#include "runners/pattern.h"

namespace inferlab::lab {

void Harvest::add(Measurement measurement) {
  constexpr double kLeast = 1e-20;
  if (measurement.line == 0) measurement.line = numbers.line;
  if (measurement.status == Status::ok && measurement.value < kLeast) {
    warnings.emplace_back(measurement.line, measurement.test + " is 0, which is no measurement");
    return;
  }
  std::erase_if(measurement.samples, [](double sample) { return sample < kLeast || !std::isfinite(sample); });
  if (measurement.spread && !std::isfinite(*measurement.spread)) measurement.spread.reset();
  measurements.push_back(std::move(measurement));
}

void Harvest::end_gbench_run() {
  for (gbench::Result& result : gbench::combine(std::exchange(rows, {}))) {
    const gbench::Row& row = result.row;
    if (row.status == Status::ok && !seconds_in(row.unit)) {
      numbers.line = row.line;
      throw Error("\"{}\" of {} is no unit of time", row.unit, row.name);
    }
    Measurement m{row.name,        {{"runner", "gbench"}, {"test", row.name}}, row.time, row.unit, false,
                  result.deviation};
    m.take_samples(std::move(result.samples));
    m.status = row.status;
    m.message = row.message;
    m.line = row.line;
    add(std::move(m));
  }
}

double Harvest::number(const std::string& text) {
  if (const std::optional<double> value = numbers.number(text)) return *value;
  throw Error("\"{}\" is not a number of 0 or more", text.substr(0, 80));
}

double Harvest::number(const Record& record, std::initializer_list<std::string_view> keys) try {
  return number(record.text(keys));
} catch (const Error& error) {
  throw Error("its {}: {}", *keys.begin(), error.what());
}

Figure Harvest::figure(const std::string& text) {
  if (const std::optional<Figure> value = numbers.figure(text)) return *value;
  throw Error("\"{}\" is not a number of 0 or more, with or without a spread", text.substr(0, 80));
}

std::vector<double> Harvest::list(const std::string& text) {
  static const Pattern item(R"([^\[\], "]+)");
  std::vector<double> values;
  for (const Pattern::Match& m : item.find_all(text)) values.push_back(number(m[0]));
  return values;
}

bool is_blank(const std::string& text) {
  static const Pattern pattern(R"((?i)^(?:|-+|\xe2\x80[\x93\x94]|#?n/?a|nan|null|none)$)");
  return pattern.occurs_in(text);
}

}  // namespace inferlab::lab
