// Reading and writing GGUF, versions 2 and 3, little-endian.
#pragma once

#include <functional>

#include "engine/files/mapped_file.h"
#include "engine/files/metadata.h"
#include "engine/files/tensors.h"

namespace inferlab::engine {

struct Gguf {
  MappedFile file;
  Metadata metadata;
  Tensors tensors;  // these point into the file
};

// Checks every count, size and offset against the file. Errors begin with the path.
Gguf read_gguf(const std::filesystem::path& path);

struct TensorSource {
  std::string name;
  kernels::Matrix shape;  // with no data; one row is written as a vector
  std::function<void(size_t first_row, std::span<std::byte> rows)> fill;
};

// Where this process writes a file until it is complete.
std::filesystem::path partial_path(const std::filesystem::path& path);

// The file appears whole or not at all.
void write_gguf(const std::filesystem::path& path, Metadata metadata, std::span<const TensorSource> tensors);

}  // namespace inferlab::engine
