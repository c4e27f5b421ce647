#include "engine/files/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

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
  const int cause = errno;
  close(fd);
  if (data == MAP_FAILED) throw Error("cannot map {}: {}", path_.string(), std::strerror(cause));
  data_.reset(static_cast<std::byte*>(data), [size = size_](std::byte* p) {
    guard_tail(p, size, false);
    munmap(p, size);
  });
  guard_tail(data_.get(), size_, true);
}

void MappedFile::release() const { madvise(data_.get(), size_, MADV_DONTNEED); }

void refuse_lfs_pointer(std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs"))
    throw Error("this is a Git LFS pointer; run `git lfs pull`");
}

}  // namespace inferlab::engine
