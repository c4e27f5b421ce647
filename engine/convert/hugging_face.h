// The parts of read_hugging_face().
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "engine/convert/source.h"

namespace inferlab::engine {

struct FolderSettings {
  Config config;
  std::vector<float> rope_factors;
  float query_factor = 1;  // the folder's scale of attention scores over Config::query_scale()
  float norm_offset = 0;   // Gemma stores each gain less 1
};

// From config.json, as transformers 4 or 5 writes it.
FolderSettings read_settings(const nlohmann::json& file);

// Fills in the source's files and tensors. The weights have the last word on biases and a tied output.
void read_weights(const std::filesystem::path& folder, const FolderSettings& settings, Source& source);

}  // namespace inferlab::engine
