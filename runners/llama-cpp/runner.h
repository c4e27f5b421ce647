#pragma once

#include "runners/runner.h"

namespace inferlab::lab {

Runner llama_cpp_runner();

}  // namespace inferlab::lab
