#include "engine/backend/cpu_experts.h"

#include <numeric>

namespace inferlab::engine {

using kernels::Op;
using kernels::Rows;

void CpuExperts::choose(View scores, const Experts& experts) {
  choices_.resize(scores.rows * experts.used);
  const Rows shares = shares_.rows(device_->arena, scores.rows, scores.width);
  device_->rowwise<kernels::Softmax>(Op::softmax, scores, [&](const auto& softmax, size_t begin, size_t end) {
    std::copy(rows(scores)[begin], rows(scores)[end], shares[begin]);
    softmax.run(shares.slice(begin, end));
    for (size_t t = begin; t < end; ++t) {
      const std::span chosen = std::span(choices_).subspan(t * experts.used, experts.used);
      float sum = 0;
      for (Choice& choice : chosen) {
        float* best = std::max_element(shares[t], shares[t + 1]);
        choice = {static_cast<uint32_t>(best - shares[t]), std::exchange(*best, -1.0F), 0};
        sum += choice.weight;
      }
      for (Choice& choice : chosen) choice.weight /= experts.normalise ? sum : 1;
    }
  });
}

// A counting sort.
void CpuExperts::group(size_t experts, size_t used) {
  first_slot_.assign(experts + 1, 0);
  for (const Choice& choice : choices_) ++first_slot_[choice.expert];
  std::partial_sum(first_slot_.begin(), first_slot_.end(), first_slot_.begin());
  tokens_.resize(choices_.size());
  for (size_t i = choices_.size(); i-- > 0;) {
    choices_[i].slot = --first_slot_[choices_[i].expert];
    tokens_[choices_[i].slot] = static_cast<uint32_t>(i / used);
  }
}

void CpuExperts::mix(View x, View scores, const Experts& experts, View out) {
  choose(scores, experts);
  group(scores.width, experts.used);
  const auto run = [&](const Input& input, const Rows& results, const auto& task_for) {
    tasks_.clear();
    for (size_t e = 0; e < scores.width; ++e) {
      if (first_slot_[e] == first_slot_[e + 1]) continue;
      tasks_.push_back(task_for(e, results.slice(first_slot_[e], first_slot_[e + 1])));
      tasks_.back().first_input = first_slot_[e];
    }
    products_->run(input, tasks_);
  };
  const size_t ffn_width = static_cast<CpuWeights*>(experts.expansion.up)->rows();
  const Rows hidden = hidden_.rows(device_->arena, tokens_.size(), ffn_width);
  const Rows results = results_.rows(device_->arena, tokens_.size(), out.width);
  run({rows(x), tokens_}, hidden,
      [&](size_t e, const Rows& own) { return products_->expansion(experts.expansion, e, own); });
  run({hidden}, results,
      [&](size_t e, const Rows& own) { return Task{bind(*device_, *experts.down, e, own.count), own}; });

  // In a fixed order, so that the sums do not depend on the threads.
  device_->rowwise<kernels::Add>(Op::add, out, [&](const auto& add, size_t begin, size_t end) {
    for (size_t t = begin; t < end; ++t) {
      for (const Choice& choice : std::span(choices_).subspan(t * experts.used, experts.used)) {
        add.run(results.slice(choice.slot, choice.slot + 1), choice.weight, rows(out).slice(t, t + 1));
      }
    }
  });
}

}  // namespace inferlab::engine
