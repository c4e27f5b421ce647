#include "engine/evaluate/perplexity.h"

#include "engine/error.h"

namespace inferlab::engine {

void Chunks::trim(size_t most, std::optional<Token> begin) {
  if (most == 0) throw Error("at least one chunk has to run");
  tokens.resize(std::min(most, count()) * size);
  for (size_t at = 0; begin && at < tokens.size(); at += size) tokens[at] = *begin;
}

void Chunks::start(Evaluator& evaluator, size_t index) const {
  const std::span chunk = (*this)[index];
  evaluator.start(0, chunk, size / 2, chunk.last(targets()));
}

Chunks cut_chunks(std::vector<Token> tokens, size_t size, size_t most, std::optional<Token> begin) {
  if (size < Chunks::kShortest) throw Error("a context should have at least {} tokens", Chunks::kShortest);
  if (tokens.size() / 2 < size) {
    throw Error(
        "the text has {} tokens, and a context of {} needs at least {}; give a longer text or a smaller "
        "context",
        tokens.size(), size, 2 * size);
  }
  Chunks chunks{size, std::move(tokens)};
  chunks.trim(most, begin);
  return chunks;
}

void score_chunk(Evaluator& evaluator, const Chunks& chunks, size_t index, Mean& loss, Listener* listener) {
  chunks.start(evaluator, index);
  while (const std::optional<Predictions> predictions = evaluator.next()) {
    for (const float score : predictions->log_probabilities) loss.add(-score);
    if (listener != nullptr) listener->see(index, *predictions);
  }
}

}  // namespace inferlab::engine
