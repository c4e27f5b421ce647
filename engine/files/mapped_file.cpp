#include "engine/files/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "engine/error.h"

namespace inferlab::engine {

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
  data_.reset(static_cast<std::byte*>(data), [size = size_](std::byte* p) { munmap(p, size); });
}

void MappedFile::release() const { madvise(data_.get(), size_, MADV_DONTNEED); }

void refuse_lfs_pointer(std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs"))
    throw Error("this is a Git LFS pointer; run `git lfs pull`");
}

}  // namespace inferlab::engine
