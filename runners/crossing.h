// Our engine on one side and a peer on the other, in a cell of the peer's with the axis against=engine.
#pragma once

#include "runners/protocol/worker.h"

namespace inferlab::lab {

constexpr const char* kAgainst = "against";

// The same cell, as our engine knows it.
Cell for_the_engine(const Cell& cell);

// Makes the two sides' workloads alike. Engines cut a prompt into slices differently, so its whole pass
// becomes one slice; with `whole_passes`, so does that of every test.
std::unique_ptr<Worker> crossing(std::unique_ptr<Worker> worker, bool is_engine, bool whole_passes);

}  // namespace inferlab::lab
