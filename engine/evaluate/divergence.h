// How far a model's predictions lie from a reference's, by llama.cpp's definitions.
#pragma once

#include "engine/evaluate/base_file.h"

namespace inferlab::engine {

class Divergence final : public Listener {
 public:
  // The file, or the chunks and the model, must outlive this.
  explicit Divergence(const BaseFile& base);
  // `batch` is that of the evaluator which is listened to.
  Divergence(const Model& reference, const Chunks& chunks, size_t batch);

  void see(size_t chunk, const Predictions& predictions) override;

  struct Tally {
    Mean divergence;                 // KL, of the model from the reference
    Mean flips;                      // 1 where the likeliest token is another
    Mean reference_loss;             // the negative log-probability of the target
    Mean added_loss;                 // the model's, less that
    Mean probability_gap;            // the square of the change in the target's probability
    std::vector<float> divergences;  // for each target
  };
  [[nodiscard]] const Tally& tally() const { return tally_; }

 private:
  const Chunks* chunks_;
  const BaseFile* base_ = nullptr;
  std::optional<Evaluator> reference_;
  Tally tally_;
};

// Interpolates between sorted values.
double quantile(std::span<const float> sorted, double share);

}  // namespace inferlab::engine
