// llama-imatrix's files.
#pragma once

#include "engine/convert/convert.h"
#include "engine/evaluate/importance.h"
#include "engine/evaluate/perplexity.h"

namespace inferlab::engine {

// As GGUF. `dataset` names the text that the chunks came from.
void write_importance(const std::filesystem::path& path, std::span<const InputSquares> squares,
                      const std::string& dataset, const Chunks& chunks);

// GGUF, or the older format of imatrix.dat. All columns of an expert that saw no input count alike.
Importance read_importance(const std::filesystem::path& path);

}  // namespace inferlab::engine
