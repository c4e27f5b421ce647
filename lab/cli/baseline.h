// What `lab run` judges against.
#pragma once

#include "lab/cli/workspace.h"

namespace inferlab::lab {

struct Baseline {
  Side side;
  std::optional<Build> build;  // unset if it has no results on this host
};

// The newest commit of the main branch with results on this host, else whatever was measured here last.
// Among the candidates, one that covers more of the cells comes first.
std::optional<Baseline> default_baseline(const Workspace& workspace, const Build& head,
                                         std::span<const Cell> cells);

}  // namespace inferlab::lab
