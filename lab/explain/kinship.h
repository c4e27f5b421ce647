#pragma once

#include "lab/stats/judge.h"

namespace inferlab::lab {

// What sets some cells apart from the rest of those that ran, in the fewest words: "every q6_k cell on avx",
// or "5 of the 7 tg cells". Empty if nothing does.
std::string kinship(std::span<const CellResult* const> some, std::span<const CellResult> all);

}  // namespace inferlab::lab
