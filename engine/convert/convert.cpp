#include "engine/convert/convert.h"

#include <cmath>

#include "engine/backend/thread_pool.h"
#include "engine/error.h"
#include "engine/files/gguf.h"

namespace inferlab::engine {
namespace {

bool all_finite(std::span<const float> values) {
  size_t bad = 0;
  for (const float v : values) bad += std::abs(v) < HUGE_VALF ? 0 : 1;
  return bad == 0;
}

// One tensor on its way.
struct Conversion {
  const Source* source;
  ThreadPool* pool;
  TensorSpec spec;
  const SourceTensor* from;
  kernels::Matrix to;
  std::span<const float> importance;

  // Calls visit(row, values, thread) for each row in [begin, end), in parallel.
  void for_rows(size_t begin, size_t end, const auto& visit) const {
    constexpr size_t kTogether = 16;  // so that transposing reads whole cache lines
    pool->for_ranges(end - begin, {4}, [&](size_t first, size_t last, size_t thread) {
      std::vector<float> values;
      for (size_t row = begin + first; row < begin + last; row += kTogether) {
        const size_t count = std::min(kTogether, begin + last - row);
        values.resize(count * to.cols);
        from->read_rows(row, values);
        for (size_t i = 0; i < count; ++i)
          visit(row + i, std::span(values).subspan(i * to.cols, to.cols), thread);
      }
    });
    for (const MappedFile& file : source->files) file.release();
  }

  [[nodiscard]] float choose_scale() const {
    if (from->is_stored_as(*to.format)) return from->pieces.front().scale;
    if (to.format->largest == 0) return 1;
    std::vector<float> peaks(pool->size());
    for_rows(0, to.rows, [&](size_t /*row*/, std::span<const float> values, size_t thread) {
      float peak = peaks[thread];
      for (const float v : values) peak = std::isfinite(v) ? std::max(peak, std::abs(v)) : peak;
      peaks[thread] = peak;
    });
    return to.format->scale_for(std::ranges::max(peaks));
  }

  // Says whether the values were finite both before and after.
  bool encode(size_t row, std::span<float> values, std::byte* out) const {
    if (!all_finite(values)) return false;
    if (to.scale != 1) {
      for (float& value : values) value /= to.scale;
    }
    const size_t part = row / (spec.rows / spec.parts);
    to.format->encode(values, out,
                      importance.empty() ? importance : importance.subspan(part * to.cols, to.cols));
    to.format->decode(out, values);
    return all_finite(values);
  }

  void operator()(size_t first_row, std::span<std::byte> out) const {
    const bool copy = from->is_stored_as(*to.format);
    const size_t bytes = to.row_bytes();
    std::atomic<bool> finite = true;
    for_rows(first_row, first_row + out.size() / bytes, [&](size_t row, std::span<float> values, size_t) {
      std::byte* blocks = &out[(row - first_row) * bytes];
      if (copy) std::copy_n(from->stored_row(row).data, bytes, blocks);
      if (copy ? !all_finite(values) : !encode(row, values, blocks)) finite = false;
    });
    if (!finite) {
      throw Error("tensor {} holds values that are not finite, or too large for {}", spec.name,
                  to.format->name);
    }
  }
};

std::span<const float> importance_of(const TensorSpec& spec, const Importance& importance) {
  const auto found = importance.find(spec.name);
  if (found == importance.end()) return {};
  const std::vector<float>& values = found->second;
  if (values.size() != spec.parts * spec.cols) {
    throw Error("the importance matrix has {} values for tensor {}, which needs {}; is it another model's?",
                values.size(), spec.name, spec.parts * spec.cols);
  }
  if (!all_finite(values) || std::ranges::min(values) < 0) {
    throw Error("the importance matrix has values for tensor {} that are negative or not finite", spec.name);
  }
  return values;
}

}  // namespace

void convert(const Source& source, const Mix& mix, const std::filesystem::path& output, size_t threads,
             const Importance& importance) {
  for (const MappedFile& file : source.files) {
    if (std::error_code absent; std::filesystem::equivalent(file.path(), output, absent)) {
      throw Error("{} is the input too; choose another name for the output", output.string());
    }
  }
  for (const auto& [name, values] : importance) {
    if (!source.tensors.contains(name)) {
      throw Error("the importance matrix has tensor {}, which this model lacks; is it another model's?",
                  name);
    }
  }
  ThreadPool pool(threads);
  std::vector<TensorSource> tensors;
  for (const TensorSpec& spec : tensor_specs(source.config)) {
    const kernels::Matrix to{&choose_format(mix, spec, source.config, !importance.empty()), spec.rows,
                             spec.cols};
    Conversion conversion{
        &source, &pool, spec, &source.tensors.at(spec.name), to, importance_of(spec, importance)};
    conversion.to.scale = conversion.choose_scale();
    tensors.push_back({spec.name, conversion.to, conversion, spec.parts});
  }
  Metadata metadata = source.metadata;
  write_mix(mix, metadata);
  write_gguf(output, std::move(metadata), tensors);
}

}  // namespace inferlab::engine
