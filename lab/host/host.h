#pragma once

#include "results-schema/records.h"

namespace inferlab::lab {

// This machine. With `synthetic`, hwloc's description of another one, for tests.
Host detect_host(const std::string& synthetic = "");

}  // namespace inferlab::lab
