#pragma once

#include "runners/runner.h"

namespace inferlab::lab {

Runner gbench_runner();

}  // namespace inferlab::lab
