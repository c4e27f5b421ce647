#include "runners/worker/tokens.h"

#include "kernels/formats/random.h"

namespace inferlab::worker {
namespace {

class Sampling final : public Job {
 public:
  Sampling(size_t vocabulary, size_t draws, std::function<void(std::span<const float>)> draw)
      : draw_(std::move(draw)), logits_(kernels::Random(1).normals(vocabulary, 3)), draws_(draws) {
    work = static_cast<double>(draws);
    unit = "t/s";
    floor = 20e-6 * work;
  }

  void slice(size_t /*index*/) override {
    for (size_t i = 0; i < draws_; ++i) draw_(logits_);
  }

  Output output() override { throw Unsupported("random draws have no reference"); }

 private:
  std::function<void(std::span<const float>)> draw_;
  std::vector<float> logits_;
  size_t draws_;
};

}  // namespace

std::vector<int32_t> seeded_tokens(size_t count, size_t vocabulary) {
  kernels::Random random(1);
  std::vector<int32_t> tokens(count);
  for (int32_t& token : tokens) token = static_cast<int32_t>(random.below(vocabulary));
  return tokens;
}

std::unique_ptr<Job> sampling_job(size_t vocabulary, size_t draws,
                                  std::function<void(std::span<const float>)> draw) {
  return std::make_unique<Sampling>(vocabulary, draws, std::move(draw));
}

}  // namespace inferlab::worker
