// llama.cpp's --kl-divergence-base file: "_logits_"; the chunk size, vocabulary and chunk count as i32; the
// tokens; and for each target, a row of log-probabilities as two floats and an even number of 16-bit codes.
#pragma once

#include <ostream>

#include "engine/evaluate/perplexity.h"

namespace inferlab::engine {

inline constexpr std::string_view kBaseMagic = "_logits_";
// Of log-probabilities: codes reach this far below a row's largest, and a divergence leaves out those below
// minus this.
inline constexpr float kBaseRange = 16;

struct BaseFile {
  struct Row {
    float step;
    float lowest;
    std::span<const uint16_t> codes;

    [[nodiscard]] float log_probability(size_t token) const {
      return lowest + step * static_cast<float>(codes[token]);
    }
  };

  Chunks chunks;
  size_t vocabulary;
  std::string_view rows;

  // Throws if the row is damaged.
  [[nodiscard]] Row row(size_t index) const;
};

// Checks the counts against the size. The bytes must outlive the result.
BaseFile parse_base_file(std::string_view bytes, size_t vocabulary);

// A failed write leaves its mark on the stream.
class BaseWriter final : public Listener {
 public:
  BaseWriter(std::ostream& out, const Chunks& chunks, size_t vocabulary);

  void see(size_t chunk, const Predictions& predictions) override;
  void write(const Predictions::Row& row);

 private:
  std::ostream* out_;
  std::vector<uint16_t> codes_;
};

}  // namespace inferlab::engine
