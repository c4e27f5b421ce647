#include "engine/evaluate/divergence.h"

#include "engine/evaluate/peak.h"

namespace inferlab::engine {
namespace {

// What a reference says of one position.
struct Judgement {
  double divergence;
  size_t likeliest;
  float log_probability;  // of the target
};

Judgement judge(const Predictions::Row& reference, const Predictions::Row& row, Token target) {
  double sum = 0;
  for (size_t i = 0; i < row.logits.size(); ++i) {
    const float log_p = reference.logits[i] - reference.log_total;
    if (log_p > -kBaseRange) sum += std::exp(log_p) * (log_p - (row.logits[i] - row.log_total));
  }
  return {sum, likeliest(reference.logits), reference.logits[target] - reference.log_total};
}

// A code's probability is the product of one factor for each of its bytes, which saves an exp for each token.
Judgement judge(const BaseFile::Row& reference, const Predictions::Row& row, Token target) {
  std::array<float, 256> high{};
  std::array<float, 256> low{};
  for (size_t i = 0; i < high.size(); ++i) {
    high[i] = std::exp(reference.lowest + reference.step * static_cast<float>(256 * i));
    low[i] = std::exp(reference.step * static_cast<float>(i));
  }
  double sum = 0;
  for (size_t i = 0; i < row.logits.size(); ++i) {
    const uint16_t code = reference.codes[i];
    const float log_p = reference.log_probability(i);
    // As a factor, since a branch would be mispredicted.
    const auto counts = static_cast<float>(log_p > -kBaseRange);
    sum += counts * high[code >> 8] * low[code & 255] * (log_p - (row.logits[i] - row.log_total));
  }
  return {sum, likeliest(reference.codes), reference.log_probability(target)};
}

}  // namespace

Divergence::Divergence(const BaseFile& base) : chunks_(&base.chunks), base_(&base) {
  tally_.divergences.resize(chunks_->count() * chunks_->targets());
}

Divergence::Divergence(const Model& reference, const Chunks& chunks, size_t batch)
    : chunks_(&chunks), reference_(std::in_place, reference, EvaluatorOptions{chunks.size, batch}) {
  tally_.divergences.resize(chunks_->count() * chunks_->targets());
}

void Divergence::see(size_t chunk, const Predictions& predictions) {
  if (reference_ && predictions.first == 0) chunks_->start(*reference_, chunk);
  const std::optional<Predictions> theirs = reference_ ? reference_->next() : std::nullopt;
  for (size_t i = 0; i < predictions.targets.size(); ++i) {
    const size_t index = chunk * chunks_->targets() + predictions.first + i;
    const Predictions::Row row = predictions.row(i);
    const Token target = predictions.targets[i];
    const Judgement base =
        theirs ? judge(theirs->row(i), row, target) : judge(base_->row(index), row, target);
    const float own = predictions.log_probabilities[i];
    tally_.divergence.add(base.divergence);
    tally_.divergences[index] = static_cast<float>(base.divergence);
    tally_.flips.add(likeliest(row.logits) != base.likeliest ? 1 : 0);
    tally_.reference_loss.add(-base.log_probability);
    tally_.added_loss.add(base.log_probability - own);
    tally_.probability_gap.add(std::pow(std::exp(own) - std::exp(base.log_probability), 2));
  }
}

double quantile(std::span<const float> sorted, double share) {
  const double place = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(double{sorted[below]}, double{sorted[std::min(below + 1, sorted.size() - 1)]},
                   place - std::floor(place));
}

}  // namespace inferlab::engine
