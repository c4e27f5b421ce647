#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

namespace inferlab::engine {

// A read-only view of a whole file. Copies share one mapping.
class MappedFile {
 public:
  explicit MappedFile(std::filesystem::path path);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::span<const std::byte> bytes() const { return {data_.get(), size_}; }
  [[nodiscard]] std::string_view text() const { return {reinterpret_cast<const char*>(data_.get()), size_}; }

  // Drops the pages read so far from this process's resident memory. They stay readable.
  void release() const;
  // Copies from a place in bytes() without making it resident. False if the place is not in this file.
  [[nodiscard]] bool copy(const std::byte* from, std::span<std::byte> to) const;

 private:
  std::filesystem::path path_;
  std::shared_ptr<std::byte> data_;
  size_t size_ = 0;
  int descriptor_ = -1;  // open while the mapping lasts
};

// Throws if these are the bytes that Git leaves in place of a large file.
void refuse_lfs_pointer(std::string_view bytes);

}  // namespace inferlab::engine
