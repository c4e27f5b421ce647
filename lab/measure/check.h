// Whether a cell's output is right: how far it lies from that of the scalar kernels.
#pragma once

#include <span>

#include "runners/protocol/worker.h"

namespace inferlab::lab {

struct Contender;

// The mean KL divergence over rows of logits, or with no `row`, the squared error relative to the reference's
// size. Huge if the sizes differ or a value is not finite.
// If the logits are `routed`, a near tie between two experts can put any one row far off. The mean is then
// the geometric one, which a few such rows hardly move, unless the plain one is hopeless.
double output_error(std::span<const float> got, std::span<const float> want, size_t row, bool routed = false);

// Adds that error to the arm's metrics, if there is a reference and the worker can give its output.
void check_output(Worker& worker, const Input& input, Arm& arm);

// The cell whose output is right for this one.
Cell on_scalar_kernels(const Cell& cell);

// Keeps builds' outputs, for the few builds used last.
class References {
 public:
  explicit References(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // Empty if the build cannot give one.
  std::filesystem::path find_or_make(const Contender& build, const Cell& cell, const Input& input);

 private:
  void prune() const;

  std::filesystem::path folder_;
};

}  // namespace inferlab::lab
