#include <unistd.h>

#include <array>
#include <fstream>

#include "engine/error.h"
#include "engine/files/gguf.h"
#include "engine/files/gguf_keys.h"
#include "kernels/dispatch/kernel.h"

namespace inferlab::engine {
namespace {

std::string header(const Metadata& metadata, std::span<const TensorSource> tensors) {
  std::string out(kGgufMagic);
  append<uint32_t>(out, 3);
  append<uint64_t>(out, tensors.size());
  append<uint64_t>(out, metadata.size());
  metadata.write_pairs(out);
  uint64_t offset = 0;
  for (const auto& [name, shape, fill, parts] : tensors) {
    append(out, name);
    if (parts == 0 || shape.rows % parts != 0) {
      throw Error("the {} rows of tensor {} do not make {} equal parts", shape.rows, name, parts);
    }
    const std::array<uint64_t, 3> dimensions{shape.cols, shape.rows / parts, parts};
    const uint32_t rank = parts > 1 ? 3 : shape.rows > 1 ? 2 : 1;
    append(out, rank);
    for (const uint64_t size : std::span(dimensions).first(rank)) append(out, size);
    append<uint32_t>(out, shape.format->gguf_type);
    append(out, offset);
    offset += kernels::round_up(shape.bytes(), kDefaultAlignment);
  }
  return out;
}

void write_all(std::ostream& out, const Metadata& metadata, std::span<const TensorSource> tensors) {
  const auto pad = [&] { out << std::string(-static_cast<size_t>(out.tellp()) % kDefaultAlignment, '\0'); };
  out << header(metadata, tensors);
  pad();
  std::vector<std::byte> buffer;
  for (const auto& [name, shape, fill, parts] : tensors) {
    const size_t step = kernels::ceil_div(size_t{4} << 20, shape.row_bytes());
    for (size_t row = 0; row < shape.rows; row += step) {
      buffer.resize(std::min(step, shape.rows - row) * shape.row_bytes());
      fill(row, buffer);
      out.write(reinterpret_cast<const char*>(buffer.data()), std::ssize(buffer));
    }
    pad();
  }
}

}  // namespace

std::filesystem::path partial_path(const std::filesystem::path& path) {
  return fmt::format("{}.{}.partial", path.string(), getpid());
}

void write_gguf(const std::filesystem::path& path, Metadata metadata, std::span<const TensorSource> tensors) {
  for (const std::string_view prefix : {kAlignmentKey, kSplitPrefix, kScalePrefix})
    metadata.erase_all(prefix);
  for (const TensorSource& tensor : tensors) {
    if (tensor.shape.scale == 1) continue;
    metadata.set_real(scale_key(tensor.name), checked_scale(tensor.name, tensor.shape.scale));
  }
  write_whole(path, [&](std::ostream& out) { write_all(out, metadata, tensors); });
}

void write_whole(const std::filesystem::path& path, const std::function<void(std::ostream&)>& write) {
  namespace fs = std::filesystem;
  if (fs::exists(path) && !fs::is_regular_file(path)) {
    throw Error("cannot write {}: not a regular file", path.string());
  }
  const fs::path partial = partial_path(path);
  try {
    std::ofstream out;
    out.exceptions(std::ios::failbit | std::ios::badbit);
    out.open(partial, std::ios::binary);
    write(out);
    out.close();
    fs::rename(partial, path);
  } catch (const std::ios::failure&) {
    const std::string cause = std::strerror(errno);
    fs::remove(partial);
    throw Error("cannot write {}: {}", path.string(), cause);
  } catch (...) {
    fs::remove(partial);
    throw;
  }
}

}  // namespace inferlab::engine
