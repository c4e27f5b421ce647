#include "engine/evaluate/importance_file.h"

#include <algorithm>
#include <cstring>

#include "engine/error.h"

namespace inferlab::engine {
namespace {

constexpr std::string_view kSums = ".in_sum2";
constexpr std::string_view kCounts = ".counts";

void check_values(std::string_view tensor, std::span<const float> values) {
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value) && value >= 0; })) {
    throw Error("the importance of {} has a value that is negative or not finite", tensor);
  }
}

TensorSource f32_tensor(const std::string& name, size_t rows, const auto& numbers) {
  const std::vector<float> values(numbers.begin(), numbers.end());
  check_values(name, values);
  const kernels::Matrix shape{kernels::find_format("f32"), rows, values.size() / rows};
  return {name, shape, [values, cols = shape.cols](size_t first_row, std::span<std::byte> out) {
            std::memcpy(out.data(), &values[first_row * cols], out.size());
          }};
}

std::vector<float> floats(const void* data, size_t count) {
  std::vector<float> values(count);
  std::memcpy(values.data(), data, count * sizeof(float));
  return values;
}

Importance from_gguf(const Tensors& tensors) {
  Importance importance;
  for (const auto& [name, sums] : tensors) {
    if (!name.ends_with(kSums)) continue;
    const std::string tensor = name.substr(0, name.size() - kSums.size());
    const auto found = tensors.find(tensor + std::string(kCounts));
    if (found == tensors.end()) throw Error("{} has sums but no counts", tensor);
    const size_t parts = found->second.rows * found->second.cols;
    const size_t size = sums.rows * sums.cols;
    if (sums.format->name != "f32" || found->second.format->name != "f32" || size % parts != 0) {
      throw Error("the sums and counts of {} should be f32, with as many sums for each count", tensor);
    }
    const std::vector<float> counts = floats(found->second.data, parts);
    check_values(tensor, counts);
    std::vector<float>& means = importance[tensor] = floats(sums.data, size);
    for (size_t i = 0; i < size; ++i) {
      const float count = counts[i / (size / parts)];
      means[i] = count > 0 ? means[i] / count : 1;
    }
  }
  return importance;
}

// A count of tensors; for each its name, a number of calls, and its means times that number.
Importance from_dat(Cursor in) try {
  Importance importance;
  for (auto left = in.read<uint32_t>(); left > 0; --left) {
    const std::string name(in.take(in.read<uint32_t>()));
    const auto calls = static_cast<float>(std::max(in.read<int32_t>(), 1));
    const auto size = in.read<uint32_t>();
    if (name.empty() || size == 0) throw Error("an entry is empty");
    for (float& value : importance[name] = floats(in.take(size, sizeof(float)).data(), size)) value /= calls;
  }
  return importance;
} catch (const Error& error) {
  throw Error("not an importance matrix as GGUF, nor in the older format ({})", error.what());
}

}  // namespace

void write_importance(const std::filesystem::path& path, std::span<const InputSquares> squares,
                      const std::string& dataset, const Chunks& chunks) {
  Metadata metadata;
  metadata.set_text("general.type", "imatrix");
  metadata.set_texts("imatrix.datasets", {&dataset, 1});
  metadata.set_count("imatrix.chunk_count", chunks.count());
  metadata.set_count("imatrix.chunk_size", chunks.size);
  std::vector<TensorSource> tensors;
  for (const auto& [tensor, sums, counts] : squares) {
    tensors.push_back(f32_tensor(tensor + std::string(kSums), counts.size(), sums));
    tensors.push_back(f32_tensor(tensor + std::string(kCounts), counts.size(), counts));
  }
  write_gguf(path, std::move(metadata), tensors);
}

Importance read_importance(const std::filesystem::path& path) {
  const MappedFile file(path);
  const std::optional<Gguf> gguf =
      file.text().starts_with("GGUF") ? std::optional(read_gguf(path)) : std::nullopt;
  return in_file(path.string(), [&] {
    Importance importance = gguf ? from_gguf(gguf->tensors) : from_dat(Cursor(file.text()));
    if (importance.empty()) throw Error("it holds no importance matrix; `lab-engine imatrix` writes one");
    for (const auto& [tensor, means] : importance) check_values(tensor, means);
    return importance;
  });
}

}  // namespace inferlab::engine
