// From lists of axis values to cells.
#pragma once

#include "runners/runner.h"

namespace inferlab::lab {

struct AxisValue {
  std::string text;
  std::string origin;          // "lab.toml:12" or "--type", for messages
  std::filesystem::path base;  // what a model's path is relative to
};

using AxisValues = std::map<std::string, std::vector<AxisValue>>;

// Every combination of `axes` that no entry of `exclude` matches. Then, for each entry of `include`, every
// combination with its axes in place of the block's.
struct Block {
  std::string origin;
  AxisValues axes;
  std::vector<AxisValues> include;
  std::vector<AxisValues> exclude;
};

const std::vector<std::string>& axis_names();

constexpr size_t kMostCells = 100'000;

// The cells in the order given, each once. Models given by path are added to the context under their names.
std::vector<Cell> expand(std::span<const Block> blocks, RunnerContext& context);

// A shell pattern for a whole id or, without wildcards, one or more whole parts of it.
bool matches(const std::string& pattern, const Cell& cell);

}  // namespace inferlab::lab
