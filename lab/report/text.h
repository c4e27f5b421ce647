// Small pieces of text that several outputs share.
#pragma once

#include <string>
#include <vector>

#include "lab/stats/rule.h"
#include "results-schema/records.h"

namespace inferlab::lab {

// With control characters, which could drive a terminal or break a line, turned into spaces.
std::string printable(std::string text);

// As one word of a POSIX shell command.
std::string shell_word(const std::string& text);

// One line of CSV. Text that a spreadsheet would take for a formula gets an apostrophe before it.
std::string csv_line(const std::vector<std::string>& fields);

std::string figure(double value);  // three significant digits or more, with no exponent
std::string byte_size(int64_t bytes);
std::string plural(size_t count, std::string_view noun);

// The CPU and its cores; the caches and memory; the features.
std::vector<std::string> describe(const Host& host);
std::string describe(const Run& run);
// In time: "6.1% slower [5.2, 7.0]", and in factors once the change is large.
std::string describe(const Estimate& e);

}  // namespace inferlab::lab
