// Runs a revision's build command, unless the cache has the result.
#pragma once

#include "lab/builds/builder.h"

namespace inferlab::lab {

constexpr const char* kLinks = "links";  // beside bin/ and lib/: what is needed to link each worker again

// Gives the folder of what was kept. Throws BuildFailure.
std::filesystem::path compile(const Builder& builder, const Side& side);

}  // namespace inferlab::lab
