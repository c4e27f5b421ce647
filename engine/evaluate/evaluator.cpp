#include "engine/evaluate/evaluator.h"

#include <algorithm>
#include <cmath>

#include "engine/error.h"

namespace inferlab::engine {

Evaluator::Evaluator(const Model& model, const EvaluatorOptions& options)
    : model_(&model),
      every_token_(options.every_token),
      context_(model, {options.capacity, options.batch, std::min({kRows, options.capacity, options.batch})}),
      log_probabilities_(kRows) {}

void Evaluator::start(size_t position, std::span<const Token> tokens, size_t first,
                      std::span<const Token> targets) {
  for (const Token target : targets) {
    if (static_cast<size_t>(target) >= model_->config.vocabulary)
      throw Error("token {} is not in the vocabulary", target);
  }
  context_.rewind(position);
  tokens_ = every_token_ ? tokens : tokens.first(first + targets.size());
  targets_ = targets;
  first_ = first;
  ran_ = outputs_ = scored_ = 0;
}

void Evaluator::run_batch() {
  const std::span batch = tokens_.subspan(ran_, std::min(context_.batch(), tokens_.size() - ran_));
  ran_ += batch.size();
  outputs_ = every_token_ ? batch.size() : std::min(batch.size(), ran_ - std::min(ran_, first_));
  context_.run(std::array{Segment{0, batch, outputs_}});
}

std::optional<Predictions> Evaluator::next() {
  const size_t token = first_ + scored_;
  const bool done = scored_ == targets_.size();
  while (ran_ < tokens_.size() && (done || ran_ <= token)) run_batch();
  if (done) return std::nullopt;

  const size_t count = std::min({kRows, ran_ - token, targets_.size() - scored_});
  const View logits = context_.logits(outputs_ - (ran_ - token), count);
  const std::span targets = targets_.subspan(scored_, count);
  const std::span scores = std::span(log_probabilities_).first(count);
  model_->backend->log_probabilities(logits, targets, scores);
  if (!std::ranges::all_of(scores, [](float score) { return std::isfinite(score); })) {
    throw Error("the model's logits are not finite; its weights are damaged, or overflow this KV type");
  }
  scored_ += count;
  return Predictions{scored_ - count, targets, scores, model_->backend, logits};
}

}  // namespace inferlab::engine
