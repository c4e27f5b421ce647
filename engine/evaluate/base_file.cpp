#include "engine/evaluate/base_file.h"

#include <cstring>

#include "engine/error.h"
#include "engine/evaluate/peak.h"

namespace inferlab::engine {
namespace {

size_t codes_in_row(size_t vocabulary) { return kernels::round_up(vocabulary, 2); }
size_t row_bytes(size_t vocabulary) {
  return 2 * sizeof(float) + codes_in_row(vocabulary) * sizeof(uint16_t);
}

void put(std::ostream& out, const auto& values) {
  out.write(reinterpret_cast<const char*>(values.data()), std::ssize(std::as_bytes(std::span(values))));
}

}  // namespace

BaseFile::Row BaseFile::row(size_t index) const {
  Cursor in(rows.substr(index * row_bytes(vocabulary)));
  const Row row{
      in.read<float>(), in.read<float>(), {reinterpret_cast<const uint16_t*>(in.rest().data()), vocabulary}};
  const float highest = row.lowest + row.step * UINT16_MAX;
  if (row.step < 0 || !std::isfinite(highest) || highest > 1) {
    throw Error("the base file is damaged: its row {} holds no log-probabilities", index);
  }
  return row;
}

BaseFile parse_base_file(std::string_view bytes, size_t vocabulary) {
  if (bytes.starts_with("GGUF")) throw Error("this is a model; give it with --reference");
  if (!bytes.starts_with(kBaseMagic)) {
    throw Error("not a file of log-probabilities; --kl-divergence-base without --kl-divergence writes one");
  }
  Cursor in(bytes.substr(kBaseMagic.size()));
  const size_t size = in.read<uint32_t>();
  if (const size_t theirs = in.read<uint32_t>(); theirs != vocabulary) {
    throw Error("it was made with a vocabulary of {} tokens, and this model has {}", theirs, vocabulary);
  }
  const size_t count = in.read<uint32_t>();
  if (size < Chunks::kShortest || count == 0)
    throw Error("the file is damaged: it claims {} chunks of {} tokens", count, size);
  const std::string_view tokens = in.take(count * size, sizeof(Token));
  BaseFile file{{size, {}}, vocabulary, {}};
  file.rows = in.take(count * file.chunks.targets(), row_bytes(vocabulary));
  file.chunks.tokens.resize(count * size);
  std::memcpy(file.chunks.tokens.data(), tokens.data(), tokens.size());
  return file;
}

BaseWriter::BaseWriter(std::ostream& out, const Chunks& chunks, size_t vocabulary)
    : out_(&out), codes_(codes_in_row(vocabulary)) {
  out << kBaseMagic;
  put(out, std::array{static_cast<uint32_t>(chunks.size), static_cast<uint32_t>(vocabulary),
                      static_cast<uint32_t>(chunks.count())});
  put(out, chunks.tokens);
}

void BaseWriter::see(size_t /*chunk*/, const Predictions& predictions) {
  for (size_t i = 0; i < predictions.targets.size(); ++i) write(predictions.row(i));
}

void BaseWriter::write(const Predictions::Row& row) {
  constexpr float kTop = UINT16_MAX;
  constexpr float kStep = kBaseRange / kTop;
  const float highest = peak(row.logits);
  std::ranges::transform(row.logits, codes_.begin(), [&](float logit) {
    return static_cast<uint16_t>(std::max(0.0F, (logit - highest) * (1 / kStep) + (kTop + 0.5F)));
  });
  put(*out_, std::array{kStep, highest - row.log_total - kBaseRange});
  put(*out_, codes_);
}

}  // namespace inferlab::engine
