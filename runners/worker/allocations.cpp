// Counts the worker's allocations. The other forms of new and delete forward to these.
#include <atomic>
#include <cstdlib>
#include <new>

#include "runners/worker/serve.h"

namespace {

std::atomic<size_t> count = 0;

[[maybe_unused]] void* counted(void* memory) {
  if (memory == nullptr) throw std::bad_alloc();
  count.fetch_add(1, std::memory_order_relaxed);
  return memory;
}

}  // namespace

size_t inferlab::worker::allocations() { return count.load(std::memory_order_relaxed); }

// A sanitizer brings its own.
#ifndef __SANITIZE_ADDRESS__
void* operator new(size_t size) { return counted(std::malloc(size)); }
void* operator new(size_t size, std::align_val_t alignment) {
  return counted(std::aligned_alloc(static_cast<size_t>(alignment), size));
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}
#endif
