// Problems that show with no baseline: one cell of a build is slower than another that it should beat.
#pragma once

#include "lab/stats/judge.h"

namespace inferlab::lab {

struct Finding {
  std::string rule;
  std::string message;
};

// None, or one that names them all.
std::vector<Finding> unused_isa_findings(const std::string& build, std::span<const std::string> isas);

// One for each scalar kernel that served cells with a vector ISA.
std::vector<Finding> scalar_route_findings(std::span<const CellResult> results);

struct Suspicion {
  std::string rule;
  std::string expectation;  // in words: what went against it
  Cell faster;              // which should not have been
  Cell slower;

  // For when paired rounds have borne it out.
  [[nodiscard]] Finding finding(const Estimate& paired) const;
};

// The pairs of cells whose unpaired speeds are the wrong way round. `isas` lists the names from oldest to
// newest.
std::vector<Suspicion> suspicions(std::span<const CellResult> results, std::span<const std::string> isas,
                                  const Host& host);

}  // namespace inferlab::lab
