#pragma once

#include <fmt/format.h>

#include <filesystem>
#include <random>

namespace inferlab::lab {

// A fresh name in a folder. What is under that name is removed afterwards, unless it has been renamed.
struct Temporary {
  explicit Temporary(const std::filesystem::path& folder)
      : path(folder / fmt::format("temporary-{:08x}{:08x}", std::random_device()(), std::random_device()())) {
  }
  Temporary(const Temporary&) = delete;
  Temporary& operator=(const Temporary&) = delete;
  ~Temporary() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::filesystem::path path;
};

}  // namespace inferlab::lab
