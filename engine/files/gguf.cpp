#include "engine/files/gguf.h"

#include <unistd.h>

#include <array>
#include <bit>
#include <fstream>

#include "engine/error.h"
#include "kernels/dispatch/kernel.h"

namespace inferlab::engine {
namespace {

constexpr std::string_view kMagic = "GGUF";
constexpr const char* kAlignmentKey = "general.alignment";
constexpr size_t kDefaultAlignment = 32;
constexpr uint64_t kMostEntries = 1 << 20;  // of tensors, and of metadata keys
constexpr uint32_t kMostDimensions = 4;

// So that a type we cannot read is refused by its name.
std::string type_name(uint32_t type) {
  static const std::map<uint32_t, std::string_view> names{
      {3, "q4_1"},    {7, "q5_1"},     {10, "q2_k"},  {11, "q3_k"},   {13, "q5_k"},  {16, "iq2_xxs"},
      {17, "iq2_xs"}, {18, "iq3_xxs"}, {19, "iq1_s"}, {20, "iq4_nl"}, {21, "iq3_s"}, {22, "iq2_s"},
      {23, "iq4_xs"}, {29, "iq1_m"},   {34, "tq1_0"}, {35, "tq2_0"},  {39, "mxfp4"}};
  return names.contains(type) ? std::string(names.at(type)) : fmt::format("number {}", type);
}

struct TensorEntry {
  std::string_view name;
  std::vector<uint64_t> dimensions;
  const kernels::Format* format;
  uint64_t offset;
};

TensorEntry read_entry(Cursor& in) {
  TensorEntry entry{in.string(), {}, nullptr, 0};
  const auto rank = in.read<uint32_t>();
  if (rank > kMostDimensions) throw Error("the file is damaged: a tensor has {} dimensions", rank);
  for (uint32_t i = 0; i < rank; ++i) entry.dimensions.push_back(in.read<uint64_t>());
  const auto type = in.read<uint32_t>();
  entry.format = kernels::find_format(type);
  if (entry.format == nullptr) {
    throw Error("tensor {} has type {}, which is not supported; `lab-engine list` shows those that are",
                entry.name, type_name(type));
  }
  entry.offset = in.read<uint64_t>();
  return entry;
}

void parse(Gguf& gguf) {
  const std::string_view bytes = gguf.file.text();
  if (bytes.starts_with("version https://git-lfs")) {
    throw Error("this is a Git LFS pointer; run `git lfs pull`");
  }
  if (!bytes.starts_with(kMagic)) throw Error("not a GGUF file: it does not begin with \"GGUF\"");
  Cursor in(bytes.substr(kMagic.size()));
  const auto version = in.read<uint32_t>();
  if (version != 2 && version != 3) {
    throw Error("GGUF version {} is not supported; little-endian 2 and 3 are", version);
  }
  const auto tensor_count = in.read<uint64_t>();
  const auto key_count = in.read<uint64_t>();
  if (std::max(tensor_count, key_count) > kMostEntries) {
    throw Error("the file is damaged: it claims {} tensors and {} keys, and the limit is {} of each",
                tensor_count, key_count, kMostEntries);
  }
  for (uint64_t i = 0; i < key_count; ++i) gguf.metadata.read_pair(in);
  std::vector<TensorEntry> entries;
  while (entries.size() < tensor_count) entries.push_back(read_entry(in));

  const uint64_t alignment = gguf.metadata.count(kAlignmentKey, kDefaultAlignment);
  if (!std::has_single_bit(alignment) || alignment < 8 || alignment > INT32_MAX) {
    throw Error("{} is {}, and should be a power of two from 8 up", kAlignmentKey, alignment);
  }
  const size_t start = std::min(kernels::round_up(bytes.size() - in.rest().size(), alignment), bytes.size());
  for (const TensorEntry& entry : entries) {
    if (entry.offset % alignment != 0) throw Error("tensor {} is not aligned", entry.name);
    const kernels::Matrix matrix = locate_tensor(entry.name, *entry.format, entry.dimensions, entry.offset,
                                                 gguf.file.bytes().subspan(start));
    if (!gguf.tensors.emplace(entry.name, matrix).second) throw Error("tensor {} appears twice", entry.name);
  }
}

std::string header(const Metadata& metadata, std::span<const TensorSource> tensors) {
  std::string out(kMagic);
  append<uint32_t>(out, 3);
  append<uint64_t>(out, tensors.size());
  append<uint64_t>(out, metadata.size());
  metadata.write_pairs(out);
  uint64_t offset = 0;
  for (const auto& [name, shape, fill] : tensors) {
    append(out, name);
    append<uint32_t>(out, shape.rows > 1 ? 2 : 1);
    append<uint64_t>(out, shape.cols);
    if (shape.rows > 1) append<uint64_t>(out, shape.rows);
    append<uint32_t>(out, shape.format->gguf_type);
    append(out, offset);
    offset += kernels::round_up(shape.bytes(), kDefaultAlignment);
  }
  return out;
}

void write_all(std::ofstream& out, const Metadata& metadata, std::span<const TensorSource> tensors) {
  const auto pad = [&] { out << std::string(-static_cast<size_t>(out.tellp()) % kDefaultAlignment, '\0'); };
  out << header(metadata, tensors);
  pad();
  std::vector<std::byte> buffer;
  for (const auto& [name, shape, fill] : tensors) {
    const size_t step = kernels::ceil_div(size_t{4} << 20, shape.row_bytes());
    for (size_t row = 0; row < shape.rows; row += step) {
      buffer.resize(std::min(step, shape.rows - row) * shape.row_bytes());
      fill(row, buffer);
      out.write(reinterpret_cast<const char*>(buffer.data()), std::ssize(buffer));
    }
    pad();
  }
  out.close();
}

}  // namespace

Gguf read_gguf(const std::filesystem::path& path) {
  if (std::filesystem::is_directory(path)) {
    throw Error("{} is a folder; `lab-engine convert` turns a Hugging Face folder into a GGUF file",
                path.string());
  }
  Gguf gguf{MappedFile(path), {}, {}};
  in_file(path.string(), [&] { parse(gguf); });
  return gguf;
}

std::filesystem::path partial_path(const std::filesystem::path& path) {
  return fmt::format("{}.{}.partial", path.string(), getpid());
}

void write_gguf(const std::filesystem::path& path, Metadata metadata, std::span<const TensorSource> tensors) {
  namespace fs = std::filesystem;
  if (fs::exists(path) && !fs::is_regular_file(path)) {
    throw Error("cannot write {}: not a regular file", path.string());
  }
  metadata.erase(kAlignmentKey);
  const fs::path partial = partial_path(path);
  try {
    std::ofstream out;
    out.exceptions(std::ios::failbit | std::ios::badbit);
    out.open(partial, std::ios::binary);
    write_all(out, metadata, tensors);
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
