// Which cells a command line asks for.
#pragma once

#include "lab/cli/options.h"
#include "lab/matrix/config.h"

namespace inferlab::lab {

// The runners that --runner or the matrix names for the base and the head; empty where they leave it open.
std::array<std::string, 2> named_runners(const Options& options, const Config& config);

// With -m or --kernel, the flags make a matrix. Otherwise they replace axes of the configured one. `runner`
// is empty for this project's own.
std::vector<Cell> matrix_cells(const Options& options, const Config& config, const std::string& runner,
                               RunnerContext& context);

// Those that pass --only and --runner. Throws if a pattern matches none.
std::vector<Cell> pick_cells(const Options& options, std::vector<Cell> cells);

// Whether a cell passes --only and --runner.
bool is_chosen(const Options& options, const Cell& cell);

// The flags again, for a command that is to find the same cells.
std::string cell_flags(const Options& options);

}  // namespace inferlab::lab
