// Perplexity by llama.cpp's method: each chunk of a text starts from an empty cache, and its second half is
// scored.
#pragma once

#include "engine/evaluate/evaluator.h"
#include "engine/evaluate/mean.h"

namespace inferlab::engine {

struct Chunks {
  static constexpr size_t kShortest = 4;

  size_t size;
  std::vector<Token> tokens;  // chunk after chunk

  [[nodiscard]] size_t count() const { return tokens.size() / size; }
  [[nodiscard]] size_t targets() const { return size - 1 - size / 2; }  // in each
  std::span<const Token> operator[](size_t index) const {
    return std::span(tokens).subspan(index * size, size);
  }

  // Keeps at most `most` whole chunks, and puts the begin-of-text token, if any, in each one's first place.
  void trim(size_t most, std::optional<Token> begin);
  void start(Evaluator& evaluator, size_t index) const;
};

// Throws if the tokens do not fill two chunks, as llama.cpp does.
Chunks cut_chunks(std::vector<Token> tokens, size_t size, size_t most, std::optional<Token> begin);

// Follows the predictions of each chunk, in order.
struct Listener {
  Listener() = default;
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  virtual ~Listener() = default;

  virtual void see(size_t chunk, const Predictions& predictions) = 0;
};

// Adds each target's negative log-probability to `loss`, whose exp() is the perplexity.
void score_chunk(Evaluator& evaluator, const Chunks& chunks, size_t index, Mean& loss,
                 Listener* listener = nullptr);

}  // namespace inferlab::engine
