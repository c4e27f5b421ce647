#pragma once

#include "engine/convert/mix.h"
#include "engine/convert/source.h"

namespace inferlab::engine {

// A Hugging Face folder or a GGUF file.
Source read_source(const std::filesystem::path& path);

// A tensor that is already in its chosen format is copied, never rounded again.
void convert(const Source& source, const Mix& mix, const std::filesystem::path& output, size_t threads);

}  // namespace inferlab::engine
