// Every kernel that this host can run or emulate, against the scalar reference.
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "kernels/check/call.h"
#include "kernels/check/emulated.h"
#include "kernels/formats/int8.h"
#include "kernels/formats/random.h"

namespace inferlab::kernels {
namespace {

using testing::FloatNear;
using testing::Pointwise;

std::vector<float> result(const Kernel& kernel, const Problem& problem) {
  const Call call(kernel, problem);
  call.run();
  return {call.output().begin(), call.output().end()};
}

// The reference rounds its activations as the kernel does.
std::vector<float> expected(const Kernel& kernel, Problem problem) {
  Activations activations = kernel.activations;
  if (const auto* product = std::get_if<Matmul>(&kernel.entry);
      product != nullptr && product->int8_peak < kInt8Peak) {
    round_to_int8(problem.x, find_format(kernel.type)->block_values, product->int8_peak);
    activations = Activations::f32;
  }
  const Route route =
      choose_route(kernel.op(), kernel.type, {1, 1, 1}, host_features(Isa::scalar), {activations});
  return result(*route.kernel, problem);
}

// Each product may be off by f32's own error, which is relative to its operands' norms.
void expect_products_match(const Kernel& kernel, const Problem& problem) {
  const auto [rows, cols, batch] = problem.shape;
  const std::vector<float> got = result(kernel, problem);
  const std::vector<float> want = expected(kernel, problem);
  std::vector<float> weights(rows * cols);
  find_format(kernel.type)->decode(problem.weights.data(), weights);
  float peak = 0;
  for (const float x : problem.x) peak = std::max(peak, std::abs(x));
  for (size_t r = 0; r < rows; ++r) {
    float norm = 0;
    for (size_t c = 0; c < cols; ++c) norm += std::abs(weights[r * cols + c]) * problem.scale;
    for (size_t t = 0; t < batch; ++t) {
      ASSERT_NEAR(got[t * rows + r], want[t * rows + r],
                  norm * peak * 4e-6F + (problem.accumulate ? 1e-6F : 0))
          << name(kernel) << ", " << rows << "x" << cols << ", batch " << batch << ", row " << r << ", token "
          << t;
    }
  }
}

Problem product_for(const Kernel& kernel, size_t rows, size_t cols, size_t batch) {
  return random_problem(kernel, {rows, cols, std::clamp(batch, kernel.min_batch, kernel.max_batch)}, {},
                        batch);
}

// Sets each byte that leaves its block's values finite and not all zero.
void saturate(std::vector<std::byte>& weights, const Format& format, std::byte byte) {
  std::vector<float> values(format.block_values);
  for (size_t i = 0; i < weights.size(); ++i) {
    const std::byte before = std::exchange(weights[i], byte);
    format.decode(&weights[i - i % format.block_bytes], values);
    if (!std::ranges::all_of(values, [](float v) { return std::abs(v) < 1e4F; }) ||
        std::ranges::all_of(values, [](float v) { return std::abs(v) < 1e-3F; })) {
      weights[i] = before;
    }
  }
}

// An ISA's name, a library's, or "emulated".
std::vector<std::string> makers() {
  std::vector<std::string> names;
  for (const IsaInfo& info : isas()) {
    if (info.isa != Isa::scalar && info.on_this_host() && is_built(info.isa)) names.emplace_back(info.name);
  }
  for (const Kernel& kernel : registry()) {
    if (!kernel.library.empty() && std::ranges::count(names, kernel.library) == 0)
      names.emplace_back(kernel.library);
  }
#if defined(INFERLAB_EMULATE_AVX512)
  names.emplace_back("emulated");
#endif
  return names;
}

class Kernels : public testing::TestWithParam<std::string> {
 protected:
  static std::vector<Kernel> all() {
#if defined(INFERLAB_EMULATE_AVX512)
    if (GetParam() == "emulated") return {emulated_avx512_kernels().begin(), emulated_avx512_kernels().end()};
#endif
    std::vector<Kernel> kernels;
    std::ranges::copy_if(registry(), std::back_inserter(kernels),
                         [](const Kernel& kernel) { return name(kernel).ends_with("." + GetParam()); });
    return kernels;
  }

  static std::vector<Kernel> products() {
    std::vector<Kernel> kernels = all();
    std::erase_if(kernels, [](const Kernel& kernel) { return kernel.op() != Op::matmul; });
    EXPECT_FALSE(kernels.empty());
    return kernels;
  }
};

TEST_P(Kernels, MatchOnRaggedShapes) {
  Random random(1);
  for (const Kernel& kernel : all()) {
    for (size_t batch = 1; kernel.op() == Op::matmul && batch <= 11; ++batch) {
      const bool wide = batch % 4 == 1;
      Problem p =
          product_for(kernel, 1 + random.below(wide ? 9 : 70), 1 + random.below(wide ? 3000 : 300), batch);
      p.accumulate = batch % 3 == 0;
      p.scale = batch % 2 == 0 ? 4 : 1;
      expect_products_match(kernel, p);
    }
    for (size_t round = 0; kernel.op() != Op::matmul && round < 40; ++round) {
      const size_t batch = 1 + random.below(9);
      const size_t kv_heads = 1 + random.below(3);
      AttentionShape attention{kv_heads * (1 + random.below(8)), kv_heads, 2 + 2 * random.below(40),
                               batch + random.below(70)};
      if (round % 3 == 1) attention.window = 1 + random.below(50);
      if (round % 5 == 2) attention.scale = 0.1F;
      if (round % 7 < 2) attention.soft_cap = 5;
      Problem p = random_problem(kernel, {1, 1 + random.below(200), batch}, attention, round);
      p.alternative = random.below(2) == 0;
      const float size = round % 4 == 0 ? 60 : 1;  // large enough for e^x to overflow
      for (float& x : p.x) x *= size;
      ASSERT_THAT(result(kernel, p), Pointwise(FloatNear(1e-5F * size), expected(kernel, p)))
          << name(kernel) << ", round " << round;
    }
  }
}

// Across the kernel's stretches of positions, with more queries than share one. Some see nothing of the part.
TEST_P(Kernels, AttendToAPartOfALongCache) {
  Random random(2);
  for (const Kernel& kernel : all()) {
    for (size_t round = 0; kernel.op() == Op::attention && round < 6; ++round) {
      const size_t batch = round < 2 ? 40 : 1 + random.below(5);
      const AttentionShape shape{3, 1, 6, 1030 + random.below(20), round % 2 * 530};
      Problem p = random_problem(kernel, {1, 1, batch}, shape, round);
      p.part = std::array<Interval, 3>{{{0, 2000}, {1024, 1536}, {37, 500}}}.at(round % 3);
      ASSERT_THAT(result(kernel, p), Pointwise(FloatNear(1e-5F), expected(kernel, p)))
          << name(kernel) << ", round " << round;
    }
  }
}

TEST_P(Kernels, MatchOnALongBatch) {
  for (const Kernel& kernel : products()) {
    // The kernels that must be asked for share their outer loops with these.
    if (!kernel.on_request) expect_products_match(kernel, product_for(kernel, 3, 4864, 131));
  }
}

// Blocks of one repeated byte reach the largest and smallest codes and scales of every format.
TEST_P(Kernels, DoNotOverflowOnExtremeValues) {
  for (const Kernel& kernel : products()) {
    for (const int byte : {0x00, 0xff, 0x80, 0x7f}) {
      Problem p = product_for(kernel, 2, 256, 3);
      saturate(p.weights, *find_format(kernel.type), static_cast<std::byte>(byte));
      for (size_t i = 0; i < p.x.size(); ++i) p.x[i] = std::array{127.0F, -127.0F, 0.0F}.at(i / 256);
      expect_products_match(kernel, p);
    }
  }
}

// One weight to a row, so that no large value hides the error of a small one.
TEST_P(Kernels, DecodeEveryFiniteValueOfTheShortFloats) {
  for (const Kernel& kernel : products()) {
    if (kernel.activations == Activations::int8 || (kernel.type != "f16" && kernel.type != "sfp")) continue;
    Problem p{.shape = {0, 1, 1}, .weights = {}, .x = {1}};
    for (unsigned bits = 0; bits < (kernel.type == "sfp" ? 1U << 8 : 1U << 16); ++bits) {
      if (kernel.type == "f16" && (bits & 0x7c00) == 0x7c00) continue;
      p.weights.push_back(static_cast<std::byte>(bits));
      if (kernel.type == "f16") p.weights.push_back(static_cast<std::byte>(bits >> 8));
      ++p.shape.rows;
    }
    ASSERT_EQ(result(kernel, p), expected(kernel, p)) << name(kernel);
  }
}

INSTANTIATE_TEST_SUITE_P(Of, Kernels, testing::ValuesIn(makers()),
                         [](const auto& info) { return info.param; });
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Kernels);

}  // namespace
}  // namespace inferlab::kernels
