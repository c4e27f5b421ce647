// Builds of subjects other than this project's workers: llama.cpp, benchmark suites and command lines.
#pragma once

#include "runners/runner.h"

namespace inferlab::lab {

// The build variant that a cell's ISA and back end ask for, such as "avx" or "avx2-cuda". Empty if neither is
// set.
std::string variant_for(const Cell& cell);

struct OutsideBuild {
  std::string runner;
  std::map<std::string, Ways> ways;  // by variant_for; the one that serves any other cell is under ""
  bool invoked = false;
  std::vector<Cell> cells = {};                   // if it lists its own
  std::vector<std::filesystem::path> files = {};  // that it runs from
  std::filesystem::path path = {};                // if it was built elsewhere

  [[nodiscard]] std::unique_ptr<Worker> start(const Cell& cell, Seconds timeout) const;
};

// Copies the shared libraries that a build made, and whatever else the runner needs, into one folder.
void gather_build(const Runner& runner, const std::filesystem::path& tree,
                  const std::filesystem::path& folder);

// Throws if two folders that should each have a llama.cpp of their own load the same.
void check_apart(const OutsideBuild& base, const OutsideBuild& head);

}  // namespace inferlab::lab
