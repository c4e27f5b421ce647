// Seeded models in the shapes of real ones, for measuring speed with no download.
#pragma once

#include <filesystem>

#include "engine/convert/mix.h"
#include "engine/convert/shapes.h"

namespace inferlab::engine {

// The vocabulary is made up too, and llama.cpp loads it.
void synthesize_model(const Config& config, const Mix& mix, uint64_t seed,
                      const std::filesystem::path& output);

// A file with one tensor, named "weights".
void synthesize_matrix(const kernels::Matrix& shape, uint64_t seed, const std::filesystem::path& output);

}  // namespace inferlab::engine
