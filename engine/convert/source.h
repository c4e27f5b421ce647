#pragma once

#include "engine/files/mapped_file.h"
#include "engine/model/config.h"

namespace inferlab::engine {

// A tensor as its file holds it, and what makes GGUF's of that.
struct SourceTensor {
  std::vector<kernels::Matrix> pieces;  // of one size; their rows follow each other
  bool transposed = false;              // then there is one piece, of floats
  // Hugging Face turns the two halves of a head against each other. Above 0, the rows of heads of this size
  // are interleaved, for an architecture that turns neighbours.
  size_t interleaved_head = 0;
  float offset = 0;  // each value becomes (value + offset) * factor
  float factor = 1;

  // The stored row that becomes this one, unless the tensor is transposed.
  [[nodiscard]] kernels::Matrix stored_row(size_t row) const;
  // Whole rows, in GGUF's order.
  void read_rows(size_t first_row, std::span<float> values) const;
  // Whether the stored rows, as they are, serve for a tensor of this format.
  [[nodiscard]] bool is_stored_as(const kernels::Format& format) const;
};

// A model on its way to a GGUF file.
struct Source {
  Config config;
  Metadata metadata;
  std::map<std::string, SourceTensor> tensors;  // under their GGUF names
  std::vector<MappedFile> files;                // which the tensors point into
  std::vector<float> rope_factors;              // likewise
};

// A folder with config.json, a tokenizer and model*.safetensors.
Source read_hugging_face(const std::filesystem::path& folder);

// A Hugging Face folder or a GGUF file.
Source read_source(const std::filesystem::path& path);

// A hash of all that a converted file depends on.
std::string fingerprint(const Source& source);

}  // namespace inferlab::engine
