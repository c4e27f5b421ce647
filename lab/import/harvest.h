#pragma once

#include "lab/import/measurement.h"
#include "lab/import/numbers.h"
#include "lab/import/table.h"
#include "runners/gbench/results.h"

namespace inferlab::lab {

// What has been read of a text so far.
struct Harvest {
  Numbers numbers;  // which also knows the line
  std::vector<Measurement> measurements;
  std::vector<gbench::Row> rows;                         // of Google Benchmark, until their run ends
  std::vector<std::pair<size_t, std::string>> warnings;  // by line
  Settings context;                                      // settings from a line before the table

  // Adds it at the present line. A figure of 0 is a warning instead.
  void add(Measurement measurement);
  void warn(std::string text) { warnings.emplace_back(numbers.line, std::move(text)); }
  void end_gbench_run();
  // Each throws if the text is none.
  double number(const std::string& text);
  double number(const Record& record, std::initializer_list<std::string_view> keys);
  Figure figure(const std::string& text);
  std::vector<double> list(const std::string& text);  // "[1,2]"
};

using RecordReader = void (*)(const Record& record, Harvest& harvest);

// Whether a cell says that there is no figure.
bool is_blank(const std::string& text);

}  // namespace inferlab::lab
