#pragma once

#include <cstddef>
#include <memory>
#include <optional>

namespace inferlab::engine {

// Hands out zeroed memory on huge pages, which spare decoding most of its TLB misses. Small blocks share
// a mapping, which is unmapped when the last of them is dropped. Pages take memory only from when they are
// touched until their block is dropped.
class Arena {
 public:
  // With no NUMA node, a page lies where it is first touched.
  explicit Arena(std::optional<int> node = {}) : node_(node) {}

  // Aligned to 128 bytes, so that no two blocks share a cache line.
  std::shared_ptr<std::byte> allocate(size_t bytes);

 private:
  std::optional<int> node_;
  std::shared_ptr<std::byte> mapping_;
  size_t used_ = 0;
  size_t size_ = 0;
};

}  // namespace inferlab::engine
