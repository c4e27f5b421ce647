#pragma once

#include "engine/convert/mix.h"
#include "engine/convert/source.h"

namespace inferlab::engine {

// By GGUF tensor name: the mean square of each column's input, expert after expert. Tensors may be left out.
using Importance = std::map<std::string, std::vector<float>>;

// A tensor that is already in its chosen format is copied, never rounded again.
void convert(const Source& source, const Mix& mix, const std::filesystem::path& output, size_t threads,
             const Importance& importance = {});

}  // namespace inferlab::engine
