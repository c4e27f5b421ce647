// Subjects that do not speak the protocol: each slice is a whole invocation of a program.
#pragma once

#include "runners/protocol/worker.h"

namespace inferlab::lab {

// Throws WorkerFailure unless it ends with exit code 0 in time.
Finished invoke(const Command& command, Seconds timeout);

// The program, and the libraries that the loader would give it.
std::vector<std::filesystem::path> files_of(const Command& command);

// These folders first, then the lab's own library path.
Settings library_path(const std::vector<std::filesystem::path>& folders);

bool is_program(const std::filesystem::path& path);

}  // namespace inferlab::lab
