// All that a command found. Each output format is a pure function of it.
#pragma once

#include "lab/explain/findings.h"
#include "lab/import/measurement.h"
#include "lab/measure/calibration.h"

namespace inferlab::lab {

struct HostReport {
  Host host;
  std::optional<Run> run;  // the latest that the head took part in
  std::optional<Build> base, head;
  Comparison comparison;
  std::vector<Quality> qualities = {};  // of the head
};

struct Report {
  enum class Kind : uint8_t { run, compare, gate };

  Kind kind = Kind::run;
  std::string base;  // labels; the base's is empty when there is no baseline
  std::string head;
  std::string again;  // a command that compares the two afresh, short of its --only; may be empty
  double threshold = 0;
  std::vector<HostReport> hosts;
  std::vector<Finding> findings;
  std::vector<std::string> notes;

  // The worst on any host. Unset when there is no baseline and nothing failed.
  [[nodiscard]] std::optional<Verdict> verdict() const;
};

struct Imported {
  std::vector<Measurement> measurements;
  std::vector<std::string> notes;
  std::optional<size_t> added;  // to the store; unset in a dry run
};

struct Style {
  bool colour = false;
  bool verbose = false;  // list the unchanged cells of a comparison too
};

struct OutputFormat {
  std::string name;
  std::string (*report)(const Report& report, const Style& style);
  std::string (*host)(const Host& host, const Settings& facts);
  std::string (*cells)(std::span<const Cell> cells);  // for --dry-run
  std::string (*calibration)(const Calibration& calibration) = nullptr;
  std::string (*imported)(const Imported& imported) = nullptr;
};

const OutputFormat& find_output_format(const std::string& name);

OutputFormat terminal_format();
OutputFormat markdown_format();
OutputFormat json_format();
OutputFormat csv_format();
OutputFormat junit_format();

}  // namespace inferlab::lab
