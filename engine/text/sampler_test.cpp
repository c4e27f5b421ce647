#include "engine/text/sampler.h"

#include <cmath>

#include "ci/testing.h"

namespace inferlab::engine {
namespace {

std::vector<double> shares(const SamplerOptions& options) {
  const std::vector<float> logits{std::log(0.1F), std::log(0.4F), std::log(0.2F), std::log(0.3F)};
  Sampler sampler(options, logits.size());
  std::vector<double> counts(logits.size());
  for (int i = 0; i < 20'000; ++i) counts[sampler.sample(logits)] += 1.0 / 20'000;
  return counts;
}

TEST(Sampler, DrawsFromTheTruncatedDistribution) {
  const auto near = [](const std::vector<double>& want) {
    return testing::Pointwise(testing::DoubleNear(0.012), want);
  };
  EXPECT_THAT(shares({1, 0, 1, 1}), near({0.1, 0.4, 0.2, 0.3}));
  EXPECT_THAT(shares({0, 0, 1, 1}), near({0, 1, 0, 0}));
  EXPECT_THAT(shares({1, 2, 1, 1}), near({0, 4.0 / 7, 0, 3.0 / 7}));
  EXPECT_THAT(shares({1, 0, 0.75F, 1}), near({0, 4.0 / 9, 2.0 / 9, 3.0 / 9}));
  EXPECT_THAT(shares({1, 0, 0, 1}), near({0, 1, 0, 0}));
  EXPECT_THAT(shares({0.5F, 0, 1, 1}), near({1.0 / 30, 16.0 / 30, 4.0 / 30, 9.0 / 30}));
}

TEST(Sampler, FollowsItsSeedAndRefusesNaN) {
  EXPECT_EQ(shares({1, 3, 0.9F, 5}), shares({1, 3, 0.9F, 5}));
  EXPECT_NE(shares({1, 3, 0.9F, 5}), shares({1, 3, 0.9F, 6}));
  EXPECT_THAT(error_from([] { Sampler({}, 2).sample(std::array{1.0F, NAN}); }),
              testing::HasSubstr("not finite"));
}

}  // namespace
}  // namespace inferlab::engine
