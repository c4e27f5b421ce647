// The shapes of real models, and some small ones.
#pragma once

#include "engine/model/config.h"

namespace inferlab::engine {

struct NamedShape {
  std::string_view name;
  Config config;
  bool real = true;  // a published model has it
};

std::span<const NamedShape> shapes();

// "tinyllama", or "tinyllama:4" for its first four layers.
Config find_shape(std::string_view name);

}  // namespace inferlab::engine
