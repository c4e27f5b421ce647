// From measurements to the two sides of a comparison.
#pragma once

#include "lab/import/measurement.h"

namespace inferlab::lab {

struct Party {
  std::string label;
  std::vector<Measurement> measurements;
};

// The base and the head in one text: by label, by commit, or by the order of results that come twice. Throws
// with what the text has instead.
std::array<Party, 2> split_sides(const std::vector<Measurement>& measurements, const std::string& name);

// Those with this label or commit.
Party choose_side(const std::vector<Measurement>& measurements, const std::string& name,
                  const std::string& side);

struct Matched {
  std::vector<Cell> cells;
  std::vector<Round> rounds;  // of one arm each, whose build is "base" or "head"
};

// A setting is part of a cell only if it tells results of one side apart. So sides match even if a default
// has moved between them, or a column was deleted, and the difference shows as a changed setting.
Matched match_sides(std::array<Party, 2> sides);

}  // namespace inferlab::lab
