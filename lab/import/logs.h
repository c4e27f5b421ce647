// Results that tools print as lines of text, outside any table.
#pragma once

#include "lab/import/harvest.h"

namespace inferlab::lab {

class LogReader {
 public:
  explicit LogReader(Harvest& harvest) : harvest_(&harvest) {}

  // Whether the line is one of theirs. `next` is the following line.
  bool read(const std::string& line, const std::string& next);
  // At the end of the text.
  void finish();

 private:
  bool read_operation(const std::string& line);
  bool read_quantize_perf(const std::string& line, const std::string& next);
  bool read_quality(const std::string& line);
  void finish_perplexity();
  bool read_timing(const std::string& line);
  bool read_gbench(const std::string& line);
  bool read_settings(const std::string& line);

  Harvest* harvest_;
  std::string device_, description_;
  std::string type_, function_, size_;
  std::string chunks_;
  std::optional<size_t> unfinished_perplexity_;  // its line
  std::vector<Measurement> timings_;
  bool has_perplexity_ = false;
  std::string header_unit_;  // in the oldest Google Benchmark
  bool after_header_ = false;
};

}  // namespace inferlab::lab
