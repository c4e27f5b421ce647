// lab.toml. docs/matrix.md describes it.
#pragma once

#include "lab/matrix/matrix.h"

namespace inferlab::lab {

struct Config {
  std::vector<Block> matrix;
  std::map<std::string, std::filesystem::path> models;
  std::map<std::string, std::filesystem::path> texts;  // as in RunnerContext
  std::map<std::string, std::string> variants;         // build commands; "default" is always there
  AxisValues required;                                 // ISAs and back ends that the host must offer
  std::string main_branch;                             // empty: main or master
  double threshold = 0;
  std::map<std::string, double> thresholds;  // by cell pattern
  Seconds budget{};
  Seconds timeout{};

  // That of the longest pattern that matches.
  [[nodiscard]] std::optional<double> own_threshold(const Cell& cell) const;
};

std::string_view built_in_text();
Config built_in_config();

// Lays a file over the configuration: its matrix replaces the one before, and so does each setting that it
// has.
void read_config(const std::filesystem::path& file, Config& config);
void parse_config(std::string_view text, const std::filesystem::path& file, Config& config);

double parse_threshold(const std::string& text);  // "5%"
Seconds parse_duration(const std::string& text);  // "90s", "3m", "1h30m"

}  // namespace inferlab::lab
