// The operations that the back end composes from several kernels, against plain loops.
#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <set>

#include "engine/backend/backend.h"
#include "engine/backend/cores.h"
#include "engine/error.h"
#include "kernels/formats/random.h"

namespace inferlab::engine {
namespace {

using kernels::Activations;
using testing::FloatNear;
using testing::Pointwise;
using Floats = std::vector<float>;

class Device {
 public:
  explicit Device(const BackendOptions& options = {}, std::string_view name = "cpu")
      : backend_(make_backend(name, options)) {}

  Backend* operator->() const { return backend_.get(); }

  View rows(const Floats& values, size_t width) {
    return {buffers_.emplace_back(backend_->buffer_of(values)).get(), values.size() / width, width};
  }

  // The values must outlive the device.
  Weights* weights(const Floats& values, size_t cols, size_t parts = 1) {
    const kernels::Matrix matrix{kernels::find_format("f32"), values.size() / cols, cols,
                                 reinterpret_cast<const std::byte*>(values.data())};
    return weights_.emplace_back(backend_->upload(matrix, Backend::Use::multiply, parts)).get();
  }

  Floats read(View view) {
    const std::span<const float> values = backend_->read(view);
    return {values.begin(), values.end()};
  }

 private:
  std::unique_ptr<Backend> backend_;
  std::vector<std::unique_ptr<Buffer>> buffers_;
  std::vector<std::unique_ptr<Weights>> weights_;
};

// Three of seven experts for each of 150 tokens. No size fills a panel or a tile.
struct Mixture {
  static constexpr size_t kExperts = 7;
  static constexpr size_t kUsed = 3;
  static constexpr size_t kTokens = 150;
  static constexpr size_t kWidth = 70;
  static constexpr size_t kHidden = 300;

  kernels::Random random{1};
  Floats gate = random.normals(kExperts * kHidden * kWidth, 0.1F);
  Floats up = random.normals(gate.size(), 0.1F);
  Floats down = random.normals(gate.size(), 0.1F);
  Floats x = random.normals(kTokens * kWidth);
  Floats scores = random.normals(kTokens * kExperts);

  Floats on(Device& device, bool normalise = true) const {
    const View out = device.rows(x, kWidth);
    const Experts experts{{device.weights(gate, kWidth, kExperts), device.weights(up, kWidth, kExperts)},
                          device.weights(down, kHidden, kExperts),
                          kUsed,
                          normalise};
    device->mix_experts(device.rows(x, kWidth), device.rows(scores, kExperts), experts, out);
    return device.read(out);
  }

  [[nodiscard]] Floats plain(bool normalise = true) const {
    const auto dot = [](const float* a, const float* b, size_t n) {
      return std::inner_product(a, a + n, b, 0.0F);
    };
    Floats out = x;
    for (size_t t = 0; t < kTokens; ++t) {
      std::vector<std::pair<float, size_t>> ranked(kExperts);
      for (size_t e = 0; e < kExperts; ++e) ranked[e] = {std::exp(scores[t * kExperts + e]), e};
      std::ranges::sort(ranked, std::greater{});
      float sum = 0;
      for (size_t i = 0; i < (normalise ? kUsed : kExperts); ++i) sum += ranked[i].first;
      for (const auto& [share, e] : std::span(ranked).first(kUsed)) {
        Floats hidden(kHidden);
        for (size_t i = 0; i < kHidden; ++i) {
          const float g = dot(&gate[(e * kHidden + i) * kWidth], &x[t * kWidth], kWidth);
          hidden[i] = g / (1 + std::exp(-g)) * dot(&up[(e * kHidden + i) * kWidth], &x[t * kWidth], kWidth);
        }
        for (size_t i = 0; i < kWidth; ++i) {
          out[t * kWidth + i] += share / sum * dot(&down[(e * kWidth + i) * kHidden], hidden.data(), kHidden);
        }
      }
    }
    return out;
  }
};

TEST(CpuBackend, MixesExpertsAlikeOnEveryBackEndAndThreadCount) {
  const Mixture mixture;
  for (const std::string_view name : {"cpu", "blas"}) {
    if (find_backend(name).make == nullptr) continue;
    for (const bool normalise : {true, false}) {
      Device one({.isa_cap = {}, .threads = 1}, name);
      const Floats result = mixture.on(one, normalise);
      EXPECT_THAT(result, Pointwise(FloatNear(1e-5F), mixture.plain(normalise))) << name;
      Device three({.isa_cap = {}, .threads = 3}, name);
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
    Device one({.isa_cap = {}, .threads = 1});
    Device all({.isa_cap = {}, .threads = usable_cores().cpus.size()});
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
    Device device({.isa_cap = {}, .threads = threads});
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
    Device device({.isa_cap = {}, .threads = 1, .activations = activations});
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
  Device device({.isa_cap = {}, .threads = 1, .activations = Activations::int8});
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
  Device device({.isa_cap = {}, .threads = 1});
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
    Device device({.isa_cap = {}, .threads = 1, .kv_type = type});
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
  Device device({.isa_cap = {}, .threads = 1});
  Floats out(2);
  device->log_probabilities(device.rows({0, std::log(3.0F), 500, 500}, 2), std::array<Token, 2>{1, 0}, out);
  EXPECT_THAT(out, Pointwise(FloatNear(1e-4F), {std::log(0.75F), std::log(0.5F)}));
}

}  // namespace
}  // namespace inferlab::engine
