#include "engine/files/safetensors.h"

#include <algorithm>

#include "engine/files/json.h"
#include "engine/files/metadata.h"
#include "engine/names.h"

namespace inferlab::engine {
namespace {

// Attention masks that older checkpoints carry. They are no weights, and often of a type that is no float.
bool is_mask(std::string_view name) { return name.ends_with(".attn.bias") || name.ends_with(".masked_bias"); }

std::vector<uint64_t> numbers(const nlohmann::json& entry, const char* key, std::string_view tensor) {
  const nlohmann::json& list = field(entry, key);
  if (!list.is_array()) throw Error("tensor {} has no {}", tensor, key);
  const std::string what = fmt::format("each item of tensor {}'s {}", tensor, key);
  std::vector<uint64_t> values;
  values.reserve(list.size());
  for (const nlohmann::json& value : list) values.push_back(whole_number(value, what));
  return values;
}

Tensors parse(const MappedFile& file) {
  refuse_lfs_pointer(file.text());
  Cursor in(file.text());
  const auto header_size = in.read<uint64_t>();
  if (!in.rest().starts_with('{')) throw Error("not a safetensors file");
  const nlohmann::json header = parse_json(in.take(header_size));
  const std::span data = file.bytes().last(in.rest().size());

  Tensors tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__" || is_mask(name)) continue;
    const std::string type = lower_case(value_or<std::string>(field(entry, "dtype"), "none"));
    if (type != "f32" && type != "f16" && type != "bf16") {
      throw Error("tensor {} has type {}; only f32, f16 and bf16 can be converted", name, type);
    }
    std::vector<uint64_t> dimensions = numbers(entry, "shape", name);
    std::ranges::reverse(dimensions);
    const std::vector<uint64_t> range = numbers(entry, "data_offsets", name);
    if (range.size() != 2) throw Error("tensor {} should have two offsets", name);
    const kernels::Matrix matrix =
        locate_tensor(name, *kernels::find_format(type), dimensions, range[0], data);
    if (range[1] - range[0] != matrix.bytes())
      throw Error("the offsets of tensor {} do not match its shape", name);
    tensors.emplace(name, matrix);
  }
  refuse_overlaps(tensors);
  return tensors;
}

}  // namespace

Tensors read_safetensors(const MappedFile& file) {
  return in_file(file.path().string(), [&] { return parse(file); });
}

}  // namespace inferlab::engine
