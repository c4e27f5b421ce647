#include "engine/text/sampler.h"

#include <algorithm>
#include <cmath>

#include "engine/error.h"

namespace inferlab::engine {
namespace {

// Ties go to the lower token, so that the order does not depend on the standard library.
constexpr auto kLikelier = [](const auto& a, const auto& b) {
  return a.logit != b.logit ? a.logit > b.logit : a.token < b.token;
};

}  // namespace

Sampler::Sampler(const SamplerOptions& options, size_t vocabulary)
    : options_(options), random_(options.seed) {
  candidates_.reserve(vocabulary);
}

// A heap of the best so far: nearly every logit costs one comparison.
void Sampler::keep_top_k(std::span<const float> logits, size_t k) {
  candidates_.clear();
  for (size_t i = 0; i < k; ++i) candidates_.push_back({logits[i], static_cast<Token>(i)});
  if (k == logits.size()) return;
  std::ranges::make_heap(candidates_, kLikelier);
  for (size_t i = k; i < logits.size(); ++i) {
    if (logits[i] <= candidates_.front().logit) continue;
    std::ranges::pop_heap(candidates_, kLikelier);
    candidates_.back() = {logits[i], static_cast<Token>(i)};
    std::ranges::push_heap(candidates_, kLikelier);
  }
  std::ranges::sort(candidates_, kLikelier);
}

// Sorts only as far as needed: the nucleus is usually a small part of the vocabulary.
void Sampler::keep_top_p(float peak) {
  double wanted = 0;
  for (const Candidate& c : candidates_) wanted += std::exp(c.logit - peak);
  wanted *= options_.top_p;
  auto sorted = candidates_.begin();
  auto kept = sorted;
  do {
    if (kept == sorted) {
      sorted += std::min(candidates_.end() - sorted, 64 + 8 * (sorted - candidates_.begin()));
      std::partial_sort(kept, sorted, candidates_.end(), kLikelier);
    }
    wanted -= std::exp(kept->logit - peak);
  } while (++kept != candidates_.end() && wanted > 0);
  candidates_.erase(kept, candidates_.end());
}

Token Sampler::sample(std::span<const float> logits) {
  size_t broken = 0;
  for (const float logit : logits) broken += logit < HUGE_VALF ? 0 : 1;
  if (broken > 0) throw Error("the model produced logits that are not finite; its weights are damaged");

  const size_t k = options_.temperature <= 0 ? 1 : options_.top_k;
  keep_top_k(logits, k > 0 ? std::min(k, logits.size()) : logits.size());
  if (k == 1) return candidates_.front().token;
  const float peak = std::ranges::min(candidates_, kLikelier).logit;
  if (options_.top_p < 1) keep_top_p(peak);

  double total = 0;
  for (Candidate& c : candidates_) total += c.logit = std::exp((c.logit - peak) / options_.temperature);
  double point = total * random_.uniform();
  for (const auto& [weight, token] : candidates_) {
    point -= weight;
    if (point < 0) return token;
  }
  return std::ranges::min(candidates_, kLikelier).token;
}

}  // namespace inferlab::engine
