#pragma once

#include "runners/runner.h"

namespace inferlab::lab {

Runner kernels_runner();

}  // namespace inferlab::lab
