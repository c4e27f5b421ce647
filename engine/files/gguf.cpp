#include "engine/files/gguf.h"

#include <array>
#include <bit>

#include "engine/error.h"
#include "engine/files/gguf_keys.h"
#include "kernels/dispatch/kernel.h"

namespace inferlab::engine {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMostEntries = 1 << 16;   // of tensors, and of metadata keys
constexpr size_t kLargestHeader = 64 << 20;  // a vocabulary of 262,144 tokens with its merges takes 16 MB
constexpr size_t kLongestName = 255;
constexpr uint32_t kMostDimensions = 4;

// ggml's types by number, so that one we cannot read is refused by its name.
std::string type_name(uint32_t type) {
  // clang-format off
  constexpr std::array kNames{
      "f32", "f16", "q4_0", "q4_1", "q4_2", "q4_3", "q5_0", "q5_1", "q8_0", "q8_1",
      "q2_k", "q3_k", "q4_k", "q5_k", "q6_k", "q8_k", "iq2_xxs", "iq2_xs", "iq3_xxs", "iq1_s",
      "iq4_nl", "iq3_s", "iq2_s", "iq4_xs", "i8", "i16", "i32", "i64", "f64", "iq1_m",
      "bf16", "q4_0_4_4", "q4_0_4_8", "q4_0_8_8", "tq1_0", "tq2_0", "iq4_nl_4_4", "iq4_nl_4_8", "iq4_nl_8_8", "mxfp4",
      "nvfp4", "q1_0"};
  // clang-format on
  return type < kNames.size() ? kNames[type] : fmt::format("number {}", type);
}

struct TensorEntry {
  std::string_view name;
  std::vector<uint64_t> dimensions;
  const kernels::Format* format;
  uint64_t offset;
};

TensorEntry read_entry(Cursor& in) {
  TensorEntry entry{in.string(), {}, nullptr, 0};
  if (entry.name.size() > kLongestName) {
    throw Error("the file is damaged: a tensor's name is {} bytes long", entry.name.size());
  }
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

Gguf parse(const MappedFile& file) {
  Gguf gguf{{file}, {}, {}};
  const std::string_view header = file.text().substr(0, kLargestHeader);
  refuse_lfs_pointer(header);
  if (!header.starts_with(kGgufMagic)) throw Error("not a GGUF file: it does not begin with \"GGUF\"");
  Cursor in(header.substr(kGgufMagic.size()));
  if (header.size() < file.text().size())
    in.past_end = "the file is damaged: its header passes the limit of 64 MiB";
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
  const size_t start = kernels::round_up(header.size() - in.rest().size(), alignment);
  const std::span data = file.bytes().subspan(std::min(start, file.bytes().size()));
  for (const TensorEntry& entry : entries) {
    if (entry.offset % alignment != 0) throw Error("tensor {} is not aligned", entry.name);
    const kernels::Matrix matrix =
        locate_tensor(entry.name, *entry.format, entry.dimensions, entry.offset, data);
    if (!gguf.tensors.emplace(entry.name, matrix).second) throw Error("tensor {} appears twice", entry.name);
  }
  refuse_overlaps(gguf.tensors);
  return gguf;
}

// One file, and its place among the parts of a split one.
struct Part {
  Gguf gguf;
  uint64_t index, parts, all_tensors;
};

Part read_part(const fs::path& path) {
  const MappedFile file(path);
  return in_file(path.string(), [&] {
    Part part{parse(file), 0, 0, 0};
    part.parts = part.gguf.metadata.count("split.count", 0);
    if (part.parts > 1) {
      part.index = part.gguf.metadata.count("split.no");
      part.all_tensors = part.gguf.metadata.count("split.tensors.count");
      if (part.index >= part.parts || part.all_tensors > kMostEntries) {
        throw Error("the file is damaged: it claims to be number {}, from 0, of {} parts with {} tensors",
                    part.index, part.parts, part.all_tensors);
      }
    }
    return part;
  });
}

Gguf join_parts(const fs::path& path, const Part& named) {
  const auto ending = [&](uint64_t index) {
    return fmt::format("-{:05}-of-{:05}.gguf", index + 1, named.parts);
  };
  std::string stem = path.string();
  if (!stem.ends_with(ending(named.index))) {
    throw Error("{}: this is part {} of {}, so its name should end in {} for the others to be found", stem,
                named.index + 1, named.parts, ending(named.index));
  }
  stem.resize(stem.size() - ending(named.index).size());

  Gguf whole;
  for (uint64_t index = 0; index < named.parts; ++index) {
    const std::string name = stem + ending(index);
    if (!fs::exists(name))
      throw Error("{}: part {} of {} is missing: {}", path.string(), index + 1, named.parts, name);
    Part part = index == named.index ? named : read_part(name);
    if (part.parts != named.parts || part.all_tensors != named.all_tensors) {
      throw Error("{}: this is not a part of the same split as {}", name, path.string());
    }
    if (part.index != index) throw Error("{}: this is a copy of part {}", name, part.index + 1);
    if (index == 0) whole.metadata = std::move(part.gguf.metadata);
    whole.files.push_back(part.gguf.files.front());
    whole.tensors.merge(part.gguf.tensors);
    if (!part.gguf.tensors.empty()) {
      throw Error("{}: tensor {} is in an earlier part too, so the parts come from different splits", name,
                  part.gguf.tensors.begin()->first);
    }
  }
  if (whole.tensors.size() != named.all_tensors) {
    throw Error("{}: the parts hold {} tensors instead of {}, so they come from different splits",
                path.string(), whole.tensors.size(), named.all_tensors);
  }
  return whole;
}

}  // namespace

Gguf read_gguf(const fs::path& path) {
  if (fs::is_directory(path)) {
    throw Error("{} is a folder; `lab-engine convert` turns a Hugging Face folder into a GGUF file",
                path.string());
  }
  Part named = read_part(path);
  Gguf gguf = named.parts > 1 ? join_parts(path, named) : std::move(named.gguf);
  in_file(gguf.path().string(), [&] {
    for (auto& [name, tensor] : gguf.tensors) {
      tensor.scale = checked_scale(name, gguf.metadata.real(scale_key(name), 1));
    }
  });
  return gguf;
}

}  // namespace inferlab::engine
