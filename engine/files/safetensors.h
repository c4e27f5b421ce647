#pragma once

#include "engine/files/mapped_file.h"
#include "engine/files/tensors.h"

namespace inferlab::engine {

// The tensors of one safetensors file, pointing into it. Errors begin with the path.
Tensors read_safetensors(const MappedFile& file);

}  // namespace inferlab::engine
