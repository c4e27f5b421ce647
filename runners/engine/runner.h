#pragma once

#include "runners/runner.h"

namespace inferlab::lab {

Runner engine_runner();

}  // namespace inferlab::lab
