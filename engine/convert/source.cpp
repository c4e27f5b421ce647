#include "engine/convert/source.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/convert/cache.h"

namespace inferlab::engine {

kernels::Matrix SourceTensor::stored_row(size_t row) const {
  if (const size_t size = interleaved_head; size > 0) {
    row = row / size * size + row % 2 * (size / 2) + row % size / 2;
  }
  const size_t rows = pieces.front().rows;
  return pieces[row / rows].slice(row % rows, 1);
}

void SourceTensor::read_rows(size_t first_row, std::span<float> values) const {
  const kernels::Matrix& stored = pieces.front();
  if (transposed) {
    std::vector<float> column(values.size() / stored.rows);
    for (size_t c = 0; c < stored.rows; ++c) {
      stored.format->decode(stored.row(c) + stored.format->bytes(first_row), column);
      for (size_t r = 0; r < column.size(); ++r) values[r * stored.rows + c] = column[r];
    }
  } else {
    for (size_t r = 0; r * stored.cols < values.size(); ++r) {
      stored_row(first_row + r).decode_row(0, values.subspan(r * stored.cols, stored.cols));
    }
  }
  if (offset == 0 && factor == 1) return;
  for (float& value : values) value = (value + offset) * factor;
}

bool SourceTensor::is_stored_as(const kernels::Format& format) const {
  return !transposed && interleaved_head == 0 && offset == 0 && factor == 1 &&
         std::ranges::all_of(pieces, [&](const kernels::Matrix& piece) { return piece.format == &format; });
}

Source read_source(const std::filesystem::path& path) {
  if (std::filesystem::is_directory(path)) return read_hugging_face(path);
  Gguf gguf = read_gguf(path);
  const Config config = read_config(gguf);
  Source source{config, std::move(gguf.metadata), {}, gguf.files, {}};
  for (const auto& [name, tensor] : gguf.tensors) source.tensors[name] = {{tensor}};
  return source;
}

std::string fingerprint(const Source& source) {
  std::string parts;
  source.metadata.write_pairs(parts);
  for (const auto& [name, t] : source.tensors) {
    parts += fmt::format("{} {} {} {} {}", name, t.transposed, t.interleaved_head, t.offset, t.factor);
    for (const kernels::Matrix& piece : t.pieces) {
      parts += fmt::format(" {} {} {}", piece.format->name, piece.scale,
                           content_hash({piece.data, piece.bytes()}));
    }
    for (const MappedFile& file : source.files) file.release();
  }
  return content_hash(std::as_bytes(std::span(parts)));
}

}  // namespace inferlab::engine
