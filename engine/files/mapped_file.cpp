#include "engine/files/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <utility>

#include "engine/error.h"

#ifdef INFERLAB_FUZZ
#include <sanitizer/asan_interface.h>
#endif

namespace inferlab::engine {
namespace {

// AddressSanitizer would miss a read past the end of a file that stays within its last page.
void guard_tail([[maybe_unused]] const std::byte* data, [[maybe_unused]] size_t size,
                [[maybe_unused]] bool on) {
#ifdef INFERLAB_FUZZ
  (on ? __asan_poison_memory_region : __asan_unpoison_memory_region)(data + size, -size % getpagesize());
#endif
}

}  // namespace

MappedFile::MappedFile(std::filesystem::path path) : path_(std::move(path)) {
  std::error_code error;
  size_ = std::filesystem::file_size(path_, error);
  if (error) throw Error("cannot read {}: {}", path_.string(), error.message());
  if (size_ == 0) return;
  const int fd = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) throw Error("cannot read {}: {}", path_.string(), std::strerror(errno));
  void* data = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, fd, 0);
  if (data == MAP_FAILED) {
    const int cause = errno;
    close(fd);
    throw Error("cannot map {}: {}", path_.string(), std::strerror(cause));
  }
  descriptor_ = fd;
  data_.reset(static_cast<std::byte*>(data), [fd, size = size_](std::byte* p) {
    close(fd);
    guard_tail(p, size, false);
    munmap(p, size);
  });
  guard_tail(data_.get(), size_, true);
}

void MappedFile::release() const { madvise(data_.get(), size_, MADV_DONTNEED); }

bool MappedFile::copy(const std::byte* from, std::span<std::byte> to) const {
  const size_t offset = reinterpret_cast<uintptr_t>(from) - reinterpret_cast<uintptr_t>(data_.get());
  if (offset >= size_) return false;
  if (std::cmp_not_equal(pread(descriptor_, to.data(), to.size(), static_cast<off_t>(offset)), to.size())) {
    throw Error("cannot read {} any more; it was cut short, or its disk failed", path_.string());
  }
  return true;
}

void refuse_lfs_pointer(std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs"))
    throw Error("this is a Git LFS pointer; run `git lfs pull`");
}

}  // namespace inferlab::engine
