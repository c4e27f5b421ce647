#pragma once

#include "engine/files/mapped_file.h"
#include "engine/model/config.h"

namespace inferlab::engine {

// A model on its way to a GGUF file.
struct Source {
  Config config{};
  Metadata metadata;
  Tensors tensors;  // under their GGUF names
  // Hugging Face turns the two halves of a head against each other, and GGUF turns neighbours.
  bool split_rope_halves = false;
  std::vector<MappedFile> files;    // which the tensors point into
  std::vector<float> rope_factors;  // likewise
};

// A folder with config.json, tokenizer.json and model*.safetensors.
Source read_hugging_face(const std::filesystem::path& folder);

}  // namespace inferlab::engine
