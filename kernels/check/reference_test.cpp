// The scalar reference against known answers.
#include <gmock/gmock.h>

#include <cmath>

#include "kernels/check/call.h"

namespace inferlab::kernels {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

const Kernel& reference(Op op, std::string_view type, const Request& request = {}) {
  return *choose_route(op, type, {1, 1, 1}, host_features(Isa::scalar), request).kernel;
}

template <class Operation>
const Operation& scalar(Op op, std::string_view type = "f32") {
  return std::get<Operation>(reference(op, type).entry);
}

Rows one_row(std::vector<float>& values) { return {values.data(), 1, values.size(), values.size()}; }

std::vector<float> product(const std::vector<float>& weights, const std::vector<float>& x, size_t cols,
                           Activations activations, float scale = 1) {
  const auto bytes = std::as_bytes(std::span(weights));
  const Call call(reference(Op::matmul, "f32", {activations}),
                  {.shape = {weights.size() / cols, cols, x.size() / cols},
                   .scale = scale,
                   .weights = {bytes.begin(), bytes.end()},
                   .x = x});
  call.run();
  return {call.output().begin(), call.output().end()};
}

TEST(Reference, Multiplies) {
  EXPECT_THAT(product({1, 2, 3, 4, 5, 6}, {1, 0, -1, 2, 2, 2}, 3, Activations::f32),
              ElementsAre(-2, -2, 12, 30));
  EXPECT_THAT(product({1, 2}, {3, 4}, 2, Activations::f32, 0.5F), ElementsAre(5.5F));
}

TEST(Reference, RoundsWhatItIsAskedTo) {
  EXPECT_THAT(product({1, 0, 0, 1}, {257, 259}, 2, Activations::bf16), ElementsAre(256, 260));
  EXPECT_THAT(product({0, 127}, {254, 2.9F}, 2, Activations::int8), ElementsAre(127 * 2));
  EXPECT_THAT(product({254, 2.9F}, {0, 127}, 2, Activations::int8), ElementsAre(127 * 2));
}

TEST(Reference, Normalises) {
  std::vector<float> x{1, 7};
  const std::vector<float> gain{5, 10};
  scalar<RmsNorm>(Op::rms_norm).run(one_row(x), gain.data(), nullptr, 0, one_row(x));
  EXPECT_THAT(x, Pointwise(FloatNear(1e-5F), {1.0F, 14.0F}));
  scalar<LayerNorm>(Op::layer_norm)
      .run(one_row(x), gain.data(), std::array{1.0F, 2.0F}.data(), 0, one_row(x));
  EXPECT_THAT(x, Pointwise(FloatNear(1e-5F), {-4.0F, 12.0F}));
}

TEST(Reference, TurnsBothPairings) {
  std::vector<float> x{1, 2, 3, 4};
  std::vector<float> turns{0, 1, 1, 0};  // neighbours: a quarter turn, and none. Halves: the same.
  scalar<Rope>(Op::rope).run(one_row(x), one_row(turns), Pairing::neighbours);
  EXPECT_THAT(x, ElementsAre(-2, 1, 3, 4));
  scalar<Rope>(Op::rope).run(one_row(x), one_row(turns), Pairing::halves);
  EXPECT_THAT(x, ElementsAre(-3, 1, -2, 4));
}

TEST(Reference, CurvesGiveKnownAnswers) {
  const float ln3 = std::log(3.0F);
  std::vector<float> x{0, ln3};
  float sum = 0;
  scalar<LogSumExp>(Op::log_sum_exp).run(one_row(x), &sum);
  EXPECT_NEAR(sum, std::log(4.0F), 1e-6);
  scalar<Softmax>(Op::softmax).run(one_row(x));
  EXPECT_THAT(x, Pointwise(FloatNear(1e-6F), {0.25F, 0.75F}));

  x = {0, ln3};
  std::vector<float> up{5, 4};
  scalar<Gate>(Op::gate).run(one_row(x), Curve::silu, one_row(up));
  EXPECT_THAT(x, Pointwise(FloatNear(1e-5F), {0.0F, 3 * ln3}));
  x = {1, -2};
  scalar<Gate>(Op::gate).run(one_row(x), Curve::gelu, {});
  EXPECT_THAT(x, Pointwise(FloatNear(1e-5F), {0.841192F, -0.045402F}));

  x = {ln3, -1e9F};
  scalar<SoftCap>(Op::soft_cap).run(one_row(x), 2);
  EXPECT_THAT(x, Pointwise(FloatNear(1e-6F), {1.0F, -2.0F}));
  scalar<Add>(Op::add).run(one_row(up), 2, one_row(x));
  EXPECT_THAT(x, Pointwise(FloatNear(1e-5F), {11.0F, 6.0F}));
}

// Two positions with keys 0 and 1 and values 4 and 8.
std::vector<float> attended(const AttentionShape& shape, float second_query) {
  const auto& kernel = scalar<Attention>(Op::attention, "f16");
  std::vector<float> keys{0, 1};
  std::vector<float> values{4, 8};
  std::vector<float> queries{9, second_query};
  std::vector<float> out(2);
  std::vector<std::byte> cache(kernel.cache_bytes(shape));
  std::vector<std::byte> scratch(kernel.scratch_bytes(shape));
  kernel.store(shape, {keys.data(), 2, 1, 1}, {values.data(), 2, 1, 1}, 0, cache.data());
  kernel.run({shape, cache.data(), 0, 0, {queries.data(), 2, 1, 1}, {out.data(), 2, 1, 1}, scratch.data()});
  return out;
}

TEST(Reference, AttentionWeighsOnlyWhatItSees) {
  const float ln3 = std::log(3.0F);
  const auto one_to_three = Pointwise(FloatNear(1e-5F), {4.0F, 7.0F});
  EXPECT_THAT(attended({1, 1, 1, 2}, ln3), one_to_three);
  EXPECT_THAT(attended({1, 1, 1, 2, 0, ln3}, 1), one_to_three);
  EXPECT_THAT(attended({1, 1, 1, 2, 0, 0, ln3}, 1e3F), one_to_three);
  EXPECT_THAT(attended({1, 1, 1, 2, 1}, ln3), ElementsAre(4, 8));
}

}  // namespace
}  // namespace inferlab::kernels
