// Any text with results in it: a tool's own file, a log, or a comment pasted from a web page.
#pragma once

#include <filesystem>

#include "lab/import/measurement.h"

namespace inferlab::lab {

struct Reading {
  std::vector<Measurement> measurements;  // in the order of the text
  std::vector<std::string> warnings;      // each names a line that gave no result
};

// Throws, with the name and the line, at what could be misread, and if there is no result at all.
Reading read_results(std::string_view text, const std::string& name);
// "-" is standard input.
Reading read_result_file(const std::string& path);

}  // namespace inferlab::lab
