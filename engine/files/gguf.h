// Reading and writing GGUF, versions 2 and 3, little-endian.
#pragma once

#include <functional>

#include "engine/files/mapped_file.h"
#include "engine/files/metadata.h"
#include "engine/files/tensors.h"

namespace inferlab::engine {

struct Gguf {
  std::vector<MappedFile> files;  // one, or the parts of a split file in order
  Metadata metadata;
  Tensors tensors;  // these point into the files

  [[nodiscard]] const std::filesystem::path& path() const { return files.front().path(); }
  void release() const {
    for (const MappedFile& file : files) file.release();
  }
  // Copies from a tensor, and leaves its pages out of this process's resident memory.
  void copy(const std::byte* from, std::span<std::byte> to) const {
    for (const MappedFile& file : files) {
      if (file.copy(from, to)) return;
    }
    std::copy_n(from, to.size(), to.data());
  }
};

// Checks every count, size and offset against the file. Errors begin with the path. Any part of a split file
// stands for the whole.
Gguf read_gguf(const std::filesystem::path& path);

struct TensorSource {
  std::string name;
  kernels::Matrix shape;  // with no data; one row is written as a vector, and a scale as metadata
  std::function<void(size_t first_row, std::span<std::byte> rows)> fill;
  size_t parts = 1;  // above 1, the tensor has three dimensions: cols, rows / parts, parts
};

// Where this process writes a file until it is complete.
std::filesystem::path partial_path(const std::filesystem::path& path);

// The file appears whole or not at all.
void write_whole(const std::filesystem::path& path, const std::function<void(std::ostream&)>& write);
// Likewise.
void write_gguf(const std::filesystem::path& path, Metadata metadata, std::span<const TensorSource> tensors);

}  // namespace inferlab::engine
