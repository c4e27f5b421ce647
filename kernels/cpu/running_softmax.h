// A softmax, short of its division, over scores that come a stretch at a time.
#pragma once

#include "kernels/cpu/rowwise.h"

namespace inferlab::kernels::cpu {

// A stretch is `width` scores, which fill whole vectors, and of which only the `seen` count. It goes to
// find_peak and then to exponentiate.
template <class S>
struct RunningSoftmax {
  static constexpr float kLowest = std::numeric_limits<float>::lowest();

  float peak;   // of the scores so far
  float total;  // of e^(score - peak)
  float fade;   // what the last stretch's peak multiplied the earlier terms by

  static RunningSoftmax empty() { return {kLowest, 0, 1}; }

  void find_peak(float* scores, size_t width, Interval seen) {
    blank(scores, width, seen, kLowest);
    const float earlier = std::exchange(peak, std::max(peak_of<S>(scores, width), peak));
    fade = exp<S>(S::splat(earlier - peak))[0];
  }

  // Replaces the seen scores with their terms, and the others with 0.
  void exponentiate(float* scores, size_t width, Interval seen) {
    if (seen.size() > 0) total = total * fade + cpu::exponentiate<S>(scores, width, peak);
    blank(scores, width, seen, 0);
  }

 private:
  // By whole vectors: a load of one that was written in pieces would stall.
  static void blank(float* scores, size_t width, Interval seen, float value) {
    typename S::Float lanes{};
    for (size_t i = 0; i < S::kLanes; ++i) lanes[i] = static_cast<float>(i);
    const auto from = [&](size_t edge, size_t i) {
      return lanes >= static_cast<float>(static_cast<int>(edge - i));
    };
    for (size_t i = 0; i < seen.begin; i += S::kLanes) {
      S::store(scores + i, from(seen.begin, i) ? S::load(scores + i) : S::splat(value));
    }
    for (size_t i = seen.end / S::kLanes * S::kLanes; i < width; i += S::kLanes) {
      S::store(scores + i, from(seen.end, i) ? S::splat(value) : S::load(scores + i));
    }
  }
};

}  // namespace inferlab::kernels::cpu
