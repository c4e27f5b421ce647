// Which cells a command line asks for.
#pragma once

#include "lab/cli/options.h"
#include "lab/matrix/config.h"

namespace inferlab::lab {

// With -m or --kernel, the flags make a matrix. Otherwise they replace axes of the configured one.
std::vector<Cell> choose_cells(const Options& options, const Config& config, RunnerContext& context);

// Whether a cell passes --only and --runner.
bool is_chosen(const Options& options, const Cell& cell);

// The flags again, for a command that is to find the same cells.
std::string cell_flags(const Options& options);

}  // namespace inferlab::lab
