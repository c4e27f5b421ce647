#pragma once

#include "runners/runner.h"

namespace inferlab::lab {

// Any command line, timed from outside.
Runner command_runner();
// A command line that speaks the worker protocol, and lists cells of its own.
Runner worker_runner();

}  // namespace inferlab::lab
