// The operations that the back end composes from several kernels, against plain loops.
#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "engine/backend/cores.h"
#include "engine/backend/testing.h"
#include "engine/error.h"
#include "kernels/formats/random.h"

namespace inferlab::engine {
namespace {

using kernels::Activations;
using testing::FloatNear;
using testing::Pointwise;

TEST(CpuBackend, MixesExpertsAlikeOnEveryBackEndAndThreadCount) {
  const Mixture mixture;
  for (const std::string_view name : {"cpu", "blas"}) {
    if (find_backend(name).make == nullptr) continue;
    for (const bool normalise : {true, false}) {
      Rig one({.isa_cap = {}, .threads = 1}, name);
      const Floats result = mixture.on(one, normalise);
      EXPECT_THAT(result, Pointwise(FloatNear(1e-5F), mixture.plain(normalise))) << name;
      Rig three({.isa_cap = {}, .threads = 3}, name);
      EXPECT_EQ(mixture.on(three, normalise), result) << name;
    }
  }
}

// hwloc is told of two nodes, in a process of its own because it looks only once.
TEST(CpuBackend, GivesTheSameResultsWithWeightsOnTwoNumaNodes) {
  if (usable_cores().cpus.size() < 2) GTEST_SKIP() << "needs two CPUs";
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto agree = [] {
    const Mixture mixture;
    Rig one({.isa_cap = {}, .threads = 1});
    Rig all({.isa_cap = {}, .threads = usable_cores().cpus.size()});
    return all->settings().contains("numa_nodes") && mixture.on(all) == mixture.on(one);
  };
  setenv("HWLOC_SYNTHETIC", "numa:256 core:1 pu:1", 1);
  EXPECT_EXIT(std::exit(agree() ? 0 : 1), testing::ExitedWithCode(0), "");
  unsetenv("HWLOC_SYNTHETIC");
}

// One query sees so many positions that they are cut into parts; as the last of a long batch, it sees them
// whole.
TEST(CpuBackend, AttendsToALongCacheAlikeInPartsAndWhole) {
  constexpr size_t kDepth = 9000;
  constexpr size_t kBatch = 60;
  kernels::Random random(1);
  const Floats keys = random.normals(kDepth * 8);
  const Floats values = random.normals(keys.size());
  const Floats queries = random.normals(kBatch * 16, 3);
  const auto last_two = [&](size_t threads, size_t window, size_t batch) {
    Rig device({.isa_cap = {}, .threads = threads});
    const std::unique_ptr<KvCache> cache = device->allocate_cache({4, 2, 4, kDepth, window});
    device->store(*cache, device.rows(keys, 8), device.rows(values, 8), 0);
    const View out = device.rows(queries, 16);
    device->attention(*cache, device.rows(queries, 16).last(batch), kDepth - batch, out.last(batch));
    return device.read(out.last(2));
  };
  for (const size_t window : {0, 808}) {  // with the window, only one of the two sees the first part
    EXPECT_THAT(last_two(1, window, 2), Pointwise(FloatNear(1e-5F), last_two(1, window, kBatch))) << window;
    EXPECT_EQ(last_two(3, window, 2), last_two(1, window, 2)) << window;
  }
}

TEST(CpuBackend, RoundsActivationsAsAsked) {
  const Mixture mixture;
  const Floats exact = mixture.plain();
  const auto error = [&](Activations activations) {
    Rig device({.isa_cap = {}, .threads = 1, .activations = activations});
    const Floats result = mixture.on(device);
    float worst = 0;
    for (size_t i = 0; i < exact.size(); ++i) worst = std::max(worst, std::abs(result[i] - exact[i]));
    return worst;
  };
  EXPECT_LT(error(Activations::f32), 1e-5);
  EXPECT_THAT(error(Activations::bf16), testing::AllOf(testing::Gt(1e-3), testing::Lt(1e-2)));
  EXPECT_THAT(error(Activations::int8), testing::AllOf(testing::Gt(1e-2), testing::Lt(5e-2)));
  EXPECT_THROW(make_backend("blas", {.isa_cap = {}, .activations = Activations::int8}), Error);
}

TEST(CpuBackend, AFineProductKeepsSmallValuesBesideALargeOne) {
  // Rows that Q8_0 holds exactly, and that pick out value 1.
  Floats weights(40 * 32);
  for (size_t r = 0; r < 40; ++r) weights[r * 32 + 1] = 127;
  Floats x(2 * 32);
  x[0] = x[32] = 1000;
  x[1] = 1;
  x[33] = -2;
  Rig device({.isa_cap = {}, .threads = 1, .activations = Activations::int8});
  Weights* matrix = device.weights(weights, 32);
  const View coarse = device.rows(Floats(80, 5), 40);
  const View fine = device.rows(Floats(80, 5), 40);
  const View added = device.rows(Floats(80, 5), 40);
  device->matmul(
      device.rows(x, 32),
      {{matrix, fine, false, nullptr, true}, {matrix, coarse}, {matrix, added, true, nullptr, true}});
  EXPECT_THAT(device.read(coarse), testing::Each(0));
  EXPECT_THAT(device.read(fine.slice(0, 1)), testing::Each(FloatNear(127, 0.01F)));
  EXPECT_THAT(device.read(fine.slice(1, 1)), testing::Each(FloatNear(-254, 0.01F)));
  EXPECT_THAT(device.read(added.slice(1, 1)), testing::Each(FloatNear(-249, 0.01F)));
}

TEST(CpuBackend, ShowsAnObserverEachExpertsOwnTokens) {
  const Mixture mixture;
  Rig device({.isa_cap = {}, .threads = 1});
  std::multiset<float> seen_by_first;
  size_t rows = 0;
  device->observe([&](const kernels::Matrix& weights, size_t part, const kernels::Rows& x) {
    rows += x.count;
    if (part > 0 || weights.data != reinterpret_cast<const std::byte*>(mixture.up.data())) return;
    for (size_t t = 0; t < x.count; ++t) seen_by_first.insert(x[t][0]);
  });
  mixture.on(device);
  EXPECT_EQ(rows, 3 * Mixture::kUsed * Mixture::kTokens);
  std::multiset<float> routed_to_first;
  for (size_t t = 0; t < Mixture::kTokens; ++t) {
    const auto scores = std::span(mixture.scores).subspan(t * Mixture::kExperts, Mixture::kExperts);
    const size_t better = std::ranges::count_if(scores, [&](float score) { return score > scores[0]; });
    if (better < Mixture::kUsed) routed_to_first.insert(mixture.x[t * Mixture::kWidth]);
  }
  EXPECT_EQ(seen_by_first, routed_to_first);
}

TEST(CpuBackend, KeepsTheCacheInTheTypeAsked) {
  const auto stored = [](std::string_view type) {
    Rig device({.isa_cap = {}, .threads = 1, .kv_type = type});
    const std::unique_ptr<KvCache> cache = device->allocate_cache({1, 1, 2, 1});
    const View value = device.rows({127, 1 + 0x1p-9F + 0x1p-20F}, 2);
    const View out = device.rows({0, 0}, 2);
    device->store(*cache, value, value, 0);
    device->attention(*cache, device.rows({0, 0}, 2), 0, out);
    return device.read(out)[1];
  };
  EXPECT_EQ(stored("f32"), 1 + 0x1p-9F + 0x1p-20F);
  EXPECT_EQ(stored("f16"), 1 + 0x1p-9F);
  EXPECT_EQ(stored("bf16"), 1);
  EXPECT_EQ(stored("q8_0"), 1);
}

TEST(CpuBackend, GivesLogProbabilities) {
  Rig device({.isa_cap = {}, .threads = 1});
  Floats out(2);
  device->log_probabilities(device.rows({0, std::log(3.0F), 500, 500}, 2), std::array<Token, 2>{1, 0}, out);
  EXPECT_THAT(out, Pointwise(FloatNear(1e-4F), {std::log(0.75F), std::log(0.5F)}));
}

}  // namespace
}  // namespace inferlab::engine
