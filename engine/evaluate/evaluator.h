// The one loop under every evaluation: tokens go in, and a few rows of predictions at a time come out.
#pragma once

#include "engine/model/context.h"

namespace inferlab::engine {

// What the model expected after some consecutive tokens. Valid until the evaluator's next step.
struct Predictions {
  size_t first;  // among all the targets
  std::span<const Token> targets;
  std::span<const float> log_probabilities;  // of the targets
  Backend* backend;
  View rows;

  struct Row {
    std::span<const float> logits;
    float log_total;  // a logit less this is a log-probability
  };
  // Only a device that has its own memory copies anything for this.
  [[nodiscard]] Row row(size_t index) const {
    const std::span<const float> logits = backend->read(rows.slice(index, 1));
    return {logits, logits[targets[index]] - log_probabilities[index]};
  }
};

struct EvaluatorOptions {
  size_t capacity;  // tokens in a sequence
  size_t batch = 512;
  bool every_token = false;  // the last layer runs also for tokens that predict no target
};

// Takes its memory up front.
class Evaluator {
 public:
  static constexpr size_t kRows =
      128;  // of logits at a time: enough to share the reading of the output matrix

  Evaluator(const Model& model, const EvaluatorOptions& options);

  // Forgets all from `position` on, and queues the tokens there. tokens[first + i] predicts targets[i].
  // Both spans must last until next() gives nothing.
  void start(size_t position, std::span<const Token> tokens, size_t first, std::span<const Token> targets);
  // Throws if a prediction is not finite.
  std::optional<Predictions> next();

 private:
  void run_batch();

  const Model* model_;
  bool every_token_;
  Context context_;
  std::vector<float> log_probabilities_;
  std::span<const Token> tokens_, targets_;
  size_t first_ = 0;
  size_t ran_ = 0;      // tokens
  size_t outputs_ = 0;  // of the latest batch
  size_t scored_ = 0;   // targets
};

}  // namespace inferlab::engine
