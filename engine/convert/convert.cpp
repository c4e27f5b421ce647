#include "engine/convert/convert.h"

#include <cmath>

#include "engine/backend/thread_pool.h"
#include "engine/error.h"
#include "engine/files/gguf.h"

namespace inferlab::engine {
namespace {

size_t source_row(const Source& source, Role role, size_t row) {
  if (!source.split_rope_halves || (role != Role::query && role != Role::key)) return row;
  const size_t size = source.config.head_size;
  return row / size * size + row % 2 * (size / 2) + row % size / 2;
}

bool all_finite(std::span<const float> values) {
  size_t bad = 0;
  for (const float v : values) bad += std::abs(v) < HUGE_VALF ? 0 : 1;
  return bad == 0;
}

// Converts one row, and says whether its values were finite both before and after.
bool convert_row(const kernels::Matrix& from, size_t row, const kernels::Format& to, std::byte* out,
                 std::span<float> values) {
  from.format->decode(from.row(row), values);
  if (!all_finite(values)) return false;
  if (from.format == &to) {
    std::copy_n(from.row(row), from.row_bytes(), out);
    return true;
  }
  to.encode(values, out, {});
  to.decode(out, values);
  return all_finite(values);
}

}  // namespace

Source read_source(const std::filesystem::path& path) {
  if (std::filesystem::is_directory(path)) return read_hugging_face(path);
  Gguf gguf = read_gguf(path);
  const Config config = read_config(gguf);
  return {config, std::move(gguf.metadata), std::move(gguf.tensors), false, gguf.files, {}};
}

void convert(const Source& source, const Mix& mix, const std::filesystem::path& output, size_t threads) {
  for (const MappedFile& file : source.files) {
    if (std::error_code absent; std::filesystem::equivalent(file.path(), output, absent)) {
      throw Error("{} is the input too; choose another name for the output", output.string());
    }
  }
  ThreadPool pool(threads);
  std::vector<TensorSource> tensors;
  for (const TensorSpec& spec : tensor_specs(source.config)) {
    const kernels::Matrix to{&choose_format(mix, spec, source.config), spec.rows, spec.cols};
    const auto fill = [&source, &pool, spec, to](size_t first_row, std::span<std::byte> out) {
      const kernels::Matrix& from = source.tensors.at(spec.name);
      std::atomic<bool> finite = true;
      pool.for_ranges(out.size() / to.row_bytes(), {4}, [&](size_t begin, size_t end, size_t /*thread*/) {
        std::vector<float> values(to.cols);
        for (size_t r = begin; r < end; ++r) {
          const size_t row = source_row(source, spec.role, first_row + r);
          if (!convert_row(from, row, *to.format, &out[r * to.row_bytes()], values)) finite = false;
        }
      });
      if (!finite) {
        throw Error("tensor {} holds values that are not finite, or too large for {}", spec.name,
                    to.format->name);
      }
      for (const MappedFile& file : source.files) file.release();
    };
    tensors.push_back({spec.name, to, fill});
  }
  Metadata metadata = source.metadata;
  write_mix(mix, metadata);
  write_gguf(output, std::move(metadata), tensors);
}

}  // namespace inferlab::engine
