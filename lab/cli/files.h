// lab compare and lab gate on results that other tools printed.
#pragma once

#include "lab/cli/workspace.h"

namespace inferlab::lab {

bool names_result_files(const Options& options, const Workspace& workspace);

// Nothing is measured or stored.
Report compare_files(const Options& options, Workspace& workspace);

}  // namespace inferlab::lab
