// Seeded models in the shapes of real ones, for measuring speed with no download.
#pragma once

#include <filesystem>

#include "engine/convert/mix.h"

namespace inferlab::engine {

struct NamedShape {
  std::string_view name;
  Config config;
};

std::span<const NamedShape> shapes();

// "tinyllama", or "tinyllama:4" for its first four layers.
Config find_shape(std::string_view name);

// The vocabulary is made up too, and llama.cpp loads it.
void synthesize_model(const Config& config, const Mix& mix, uint64_t seed,
                      const std::filesystem::path& output);

// A file with one tensor, named "weights".
void synthesize_matrix(const kernels::Matrix& shape, uint64_t seed, const std::filesystem::path& output);

}  // namespace inferlab::engine
