// The words around results that say which side they are of.
#pragma once

#include "lab/import/measurement.h"

namespace inferlab::lab {

// Below 0 for a name that a base usually has, such as "master"; above 0 for a head's, such as "this PR".
int side_rank(const std::string& label);

struct Heading {
  size_t line;
  std::string text;
};

// The label, if the line could be one. Unless it is set apart, it has to name a side.
std::optional<std::string> heading_in(const std::string& line, bool set_apart);

// Gives each measurement that has no label that of the heading above it. Both are in the order of their
// lines.
void apply_headings(std::vector<Heading> headings, std::vector<Measurement>& measurements);

}  // namespace inferlab::lab
