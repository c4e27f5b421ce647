#include "engine/files/safetensors.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "engine/files/metadata.h"
#include "engine/names.h"

namespace inferlab::engine {
namespace {

constexpr size_t kLargestHeader = 100'000'000;  // the format's own limit

Tensors parse(const MappedFile& file) {
  Cursor in(file.text());
  const auto header_size = in.read<uint64_t>();
  if (header_size > kLargestHeader || !in.rest().starts_with('{')) throw Error("not a safetensors file");
  const auto header = nlohmann::json::parse(in.take(header_size));
  const std::span data = file.bytes().last(in.rest().size());

  Tensors tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    const std::string type = lower_case(entry.at("dtype"));
    const kernels::Format* format = kernels::find_format(type);
    if (format == nullptr || format->quantised()) {
      throw Error("tensor {} has type {}; only f32, f16 and bf16 can be converted", name, type);
    }
    auto dimensions = entry.at("shape").get<std::vector<uint64_t>>();
    std::ranges::reverse(dimensions);
    const auto [begin, end] = entry.at("data_offsets").get<std::array<uint64_t, 2>>();
    const kernels::Matrix matrix = locate_tensor(name, *format, dimensions, begin, data);
    if (end - begin != matrix.bytes()) throw Error("the offsets of tensor {} do not match its shape", name);
    tensors.emplace(name, matrix);
  }
  return tensors;
}

}  // namespace

Tensors read_safetensors(const MappedFile& file) {
  return in_file(file.path().string(), [&] { return parse(file); });
}

}  // namespace inferlab::engine
