#include "engine/backend/arena.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "engine/backend/cores.h"
#include "engine/error.h"
#include "kernels/dispatch/kernel.h"

namespace inferlab::engine {

std::shared_ptr<std::byte> Arena::allocate(size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  if (used_ + bytes > size_) {
    const size_t size = std::max(bytes, 64 * kHugePage) + kHugePage;
    void* base = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED) throw Error("out of memory: cannot allocate {} MiB", size >> 20);
    madvise(base, size, MADV_HUGEPAGE);
    if (node_) prefer_numa_node(*node_, base, size);
    mapping_.reset(static_cast<std::byte*>(base), [size](std::byte* p) { munmap(p, size); });
    size_ = size;
    used_ = -reinterpret_cast<uintptr_t>(base) % kHugePage;
  }
  std::shared_ptr<std::byte> block(mapping_.get() + used_, [mapping = mapping_, bytes](std::byte* start) {
    static const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    const size_t shared = -reinterpret_cast<uintptr_t>(start) % page;  // with the block before
    if (bytes > shared) madvise(start + shared, (bytes - shared) / page * page, MADV_DONTNEED);
  });
  used_ += kernels::round_up(bytes, 128);
  return block;
}

}  // namespace inferlab::engine
