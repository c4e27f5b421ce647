// What each form of a model costs in accuracy. A form is a cell less what only changes its speed.
#pragma once

#include "lab/measure/crew.h"
#include "runners/runner.h"

namespace inferlab::lab {

// The cell without its test and threads.
Cell form_of(Cell cell);

// The forms of one model, as perplexity cells. The first is the most precise, and the others' reference.
using Contest = std::vector<Assignment>;

// One for each model that the cells run in more than one type, activation type or KV type. Makes the inputs.
std::vector<Contest> contests(std::span<const Cell> cells, RunnerContext& context);

// Leaves out a form that is unsupported, and tells in `notes` of one that fails. The reference's predictions
// are kept under `scratch` meanwhile.
std::vector<Quality> measure_quality(const Contender& build, const Contest& contest,
                                     const std::filesystem::path& scratch, std::vector<std::string>& notes);

}  // namespace inferlab::lab
