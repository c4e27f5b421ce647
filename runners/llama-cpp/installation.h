// Where the parts of a built or installed llama.cpp, or of a fork, lie.
#pragma once

#include "runners/protocol/process.h"

namespace inferlab::lab {

struct Installation {
  // From a prefix, a build folder or its bin/, a checkout with a build/ in it, or llama-bench itself. Throws
  // if there is neither a library nor a llama-bench.
  explicit Installation(const std::filesystem::path& path);

  static bool is_at(const std::filesystem::path& path);
  // Whether a file is one of its headers, archives or programs that the lab uses.
  static bool is_part(const std::filesystem::path& file);

  [[nodiscard]] Settings environment() const;
  // The adapter between our worker and this llama.h. Throws with the reason if there can be none.
  [[nodiscard]] std::filesystem::path compile_adapter(const std::filesystem::path& cache) const;

  std::filesystem::path bench;                   // empty if there is none
  std::vector<std::filesystem::path> libraries;  // libllama first
  std::vector<std::filesystem::path> include_folders;
  bool in_build_tree = false;
};

}  // namespace inferlab::lab
