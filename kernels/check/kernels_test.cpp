// Every registered vector kernel against the scalar reference, and the reference against known answers.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "kernels/check/call.h"
#include "kernels/formats/random.h"

namespace inferlab::kernels {
namespace {

using testing::FloatNear;
using testing::Pointwise;

const Kernel& reference(Op op, std::string_view type) {
  return *choose_route(op, type, {1, 1, 1}, host_features(Isa::scalar)).kernel;
}

std::vector<float> result(const Kernel& kernel, const Problem& problem) {
  const Call call(kernel, problem);
  call.run();
  return {call.output().begin(), call.output().end()};
}

std::vector<float> expected(const Kernel& kernel, const Problem& problem) {
  return result(reference(kernel.op(), kernel.type), problem);
}

std::vector<const Kernel*> vector_kernels(bool matmul) {
  std::vector<const Kernel*> kernels;
  for (const Kernel& k : registry()) {
    if (k.isa != Isa::scalar && host_features().host_has(k.isa) && (k.op() == Op::matmul) == matmul) {
      kernels.push_back(&k);
    }
  }
  return kernels;
}

std::string test_name(const testing::TestParamInfo<const Kernel*>& info) {
  std::string text = name(*info.param);
  std::ranges::replace(text, '.', '_');
  return text;
}

// Each product may be off by `rounding` times the largest activation, and by f32's own error.
void expect_products_match(const Kernel& kernel, const Problem& problem, float rounding) {
  const auto [rows, cols, batch] = problem.shape;
  const std::vector<float> got = result(kernel, problem);
  const std::vector<float> want = expected(kernel, problem);
  std::vector<float> weights(rows * cols);
  find_format(kernel.type)->decode(problem.weights.data(), weights);
  float peak = 0;
  for (const float x : problem.x) peak = std::max(peak, std::abs(x));
  for (size_t r = 0; r < rows; ++r) {
    float norm = 0;
    for (size_t c = 0; c < cols; ++c) norm += std::abs(weights[r * cols + c]);
    for (size_t t = 0; t < batch; ++t) {
      ASSERT_NEAR(got[t * rows + r], want[t * rows + r], norm * peak * (rounding + 4e-6F) + 1e-6F)
          << rows << "x" << cols << ", batch " << batch << ", row " << r << ", token " << t;
    }
  }
}

// Whole numbers with 127 in every 32, which int8 activations hold exactly.
void make_exact(std::vector<float>& x) {
  for (size_t i = 0; i < x.size(); ++i) {
    x[i] = i % 32 == 5 ? 127 : std::clamp(std::round(x[i] * 60), -127.0F, 127.0F);
  }
}

class MatmulKernel : public testing::TestWithParam<const Kernel*> {
 protected:
  static Problem problem(size_t rows, size_t cols, size_t batch) {
    const Kernel& kernel = *GetParam();
    return random_problem(kernel, {rows, cols, std::clamp(batch, kernel.min_batch, kernel.max_batch)}, {},
                          batch);
  }
};

TEST_P(MatmulKernel, MatchesOnRaggedShapes) {
  Random random(1);
  for (size_t batch = 1; batch <= 26; ++batch) {
    Problem p = problem(1 + random.below(50), 1 + random.below(batch % 2 == 0 ? 300 : 3000), batch);
    p.accumulate = batch % 3 == 0;
    make_exact(p.x);
    expect_products_match(*GetParam(), p, 0);
  }
}

TEST_P(MatmulKernel, MatchesOnALongBatch) {
  Problem p = problem(19, 8448, 131);
  make_exact(p.x);
  expect_products_match(*GetParam(), p, 0);
}

TEST_P(MatmulKernel, RoundsActivationsToNearest) {
  Problem p = problem(16, 32, 4);
  expect_products_match(*GetParam(), p, find_format(GetParam()->type)->quantised() ? 0.5F / 127 : 0);
}

// Blocks of one repeated byte reach the largest and smallest codes and scales of every format.
TEST_P(MatmulKernel, DoesNotOverflowOnExtremeValues) {
  const Format& format = *find_format(GetParam()->type);
  for (const int byte : {0x00, 0xff, 0x80, 0x7f}) {
    for (const float activation : {127.0F, -127.0F, 0.0F}) {
      Problem p = problem(16, 512, 5);
      std::ranges::fill(p.x, activation);
      // Byte by byte, keeping only changes that leave the block's f16 factors finite and not zero.
      std::vector<float> values(format.block_values);
      for (size_t i = 0; i < p.weights.size() && format.quantised(); ++i) {
        const std::byte before = std::exchange(p.weights[i], static_cast<std::byte>(byte));
        format.decode(&p.weights[i - i % format.block_bytes], values);
        if (!std::ranges::all_of(values, [](float v) { return std::abs(v) < 1e4F; }) ||
            std::ranges::all_of(values, [](float v) { return std::abs(v) < 1e-3F; })) {
          p.weights[i] = before;
        }
      }
      expect_products_match(*GetParam(), p, 0);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Registry, MatmulKernel, testing::ValuesIn(vector_kernels(true)), test_name);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(MatmulKernel);

class OtherKernel : public testing::TestWithParam<const Kernel*> {};

TEST_P(OtherKernel, MatchesOnRaggedShapes) {
  const Kernel& kernel = *GetParam();
  Random random(2);
  for (size_t round = 0; round < 40; ++round) {
    const size_t batch = 1 + random.below(9);
    const size_t kv_heads = 1 + random.below(3);
    const AttentionShape attention{kv_heads * (1 + random.below(8)), kv_heads, 2 + 2 * random.below(40),
                                   batch + random.below(70)};
    Problem p = random_problem(kernel, {1, 1 + random.below(200), batch}, attention, round);
    const float size = round % 4 == 0 ? 60 : 1;  // large enough for e^x to overflow
    for (float& x : p.x) x *= size;
    ASSERT_THAT(result(kernel, p), Pointwise(FloatNear(1e-5F * size), expected(kernel, p)))
        << "round " << round;
  }
}

INSTANTIATE_TEST_SUITE_P(Registry, OtherKernel, testing::ValuesIn(vector_kernels(false)), test_name);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(OtherKernel);

template <class Operation>
const Operation& scalar(Op op, std::string_view type = "f32") {
  return std::get<Operation>(reference(op, type).entry);
}

Rows one_row(std::vector<float>& values) { return {values.data(), 1, values.size(), values.size()}; }

TEST(Reference, Multiplies) {
  const std::vector<float> weights{1, 2, 3, 4, 5, 6};
  const auto bytes = std::as_bytes(std::span(weights));
  const Problem p{{2, 3, 2}, {}, false, {bytes.begin(), bytes.end()}, {1, 0, -1, 2, 2, 2}};
  EXPECT_THAT(result(reference(Op::matmul, "f32"), p), testing::ElementsAre(-2, -2, 12, 30));
}

TEST(Reference, RowOperationsGiveKnownAnswers) {
  std::vector<float> x{0, std::log(3.0F)};
  scalar<Softmax>(Op::softmax).run(one_row(x));
  EXPECT_THAT(x, Pointwise(FloatNear(1e-6F), {0.25F, 0.75F}));

  x = {1, 7};
  std::vector<float> other{5, 10};
  scalar<RmsNorm>(Op::rms_norm).run(one_row(x), other.data(), 0, one_row(x));
  EXPECT_THAT(x, Pointwise(FloatNear(1e-5F), {1.0F, 14.0F}));

  x = {1, 2};
  other = {0, 1};  // a quarter turn
  scalar<Rope>(Op::rope).run(one_row(x), one_row(other));
  EXPECT_THAT(x, testing::ElementsAre(-2, 1));

  x = {0, std::log(3.0F)};
  other = {5, 4};
  scalar<Swiglu>(Op::swiglu).run(one_row(x), one_row(other));
  EXPECT_THAT(x, Pointwise(FloatNear(1e-5F), {0.0F, 3 * std::log(3.0F)}));
}

TEST(Reference, AttentionWeighsOnlyEarlierValues) {
  const auto& kernel = scalar<Attention>(Op::attention, "f16");
  const AttentionShape shape{1, 1, 1, 2};
  std::vector<float> keys{0, 1};
  std::vector<float> values{4, 8};
  std::vector<float> queries{9, std::log(3.0F)};
  std::vector<float> out(2);
  std::vector<std::byte> cache(kernel.cache_bytes(shape));
  std::vector<std::byte> scratch(kernel.scratch_bytes(shape));
  kernel.store(shape, {keys.data(), 2, 1, 1}, {values.data(), 2, 1, 1}, 0, cache.data());
  kernel.run({shape, cache.data(), 0, 0, {queries.data(), 2, 1, 1}, {out.data(), 2, 1, 1}, scratch.data()});
  EXPECT_THAT(out, Pointwise(FloatNear(1e-5F), {4.0F, 7.0F}));
}

}  // namespace
}  // namespace inferlab::kernels
