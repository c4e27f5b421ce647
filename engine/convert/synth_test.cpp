#include "engine/convert/synth.h"

#include <cmath>

#include "ci/testing.h"
#include "engine/convert/cache.h"
#include "engine/model/context.h"
#include "kernels/formats/random.h"

namespace inferlab::engine {
namespace {

using testing::HasSubstr;

TEST(Synth, IsSeededAndCachedByContent) {
  const TempFolder folder;
  int writes = 0;
  const auto cached = [&](const std::string& recipe, uint64_t seed) {
    return cached_file(folder.path, recipe, [&](const std::filesystem::path& path) {
      ++writes;
      synthesize_model(find_shape("toy:1"), find_mix("q4_0"), seed, path);
    });
  };
  const std::filesystem::path first = cached("a", 1);
  EXPECT_EQ(cached("a", 1), first);
  EXPECT_EQ(writes, 1);
  EXPECT_EQ(cached("b", 1), first);
  EXPECT_NE(cached("c", 2), first);
  std::filesystem::remove(first);
  EXPECT_EQ(read_config(read_gguf(cached("a", 1))).layers, 1);
  EXPECT_THAT(error_from([] { find_shape("toy:3"); }), HasSubstr("from 1 to 2"));
}

TEST(Synth, AShortGemmaKeepsBothKindsOfLayer) {
  const Config c = find_shape("gemma3-1b:3");
  EXPECT_EQ(std::tuple(c.window_of(1), c.window_of(2)), std::tuple(512, 0));
  EXPECT_THAT(error_from([] { find_shape("gemma2-2b:1"); }), HasSubstr("from 2 to 26"));
}

// The counts, in millions, are those that the models' publishers give.
TEST(Synth, RealShapesHaveTheirModelsSizes) {
  const std::map<std::string_view, double> millions{
      {"gpt2", 124},           {"smollm2-135m", 135}, {"tinyllama", 1100},      {"llama2-7b", 6738},
      {"llama3.2-1b", 1236},   {"llama3.2-3b", 3213}, {"llama3-8b", 8030},      {"mistral-7b", 7248},
      {"mixtral-8x7b", 46703}, {"qwen2.5-0.5b", 494}, {"qwen2.5-7b", 7616},     {"qwen1.5-moe-a2.7b", 14316},
      {"qwen3-0.6b", 596},     {"qwen3-8b", 8191},    {"qwen3-30b-a3b", 30532}, {"gemma2-2b", 2614},
      {"gemma3-1b", 1000},     {"gemma3-4b", 3880}};
  for (const NamedShape& shape : shapes()) {
    validate(shape.config);
    if (!shape.real) continue;
    double values = 0;
    for (const TensorSpec& spec : tensor_specs(shape.config))
      values += static_cast<double>(spec.rows * spec.cols);
    EXPECT_EQ(std::round(values / 1e6), millions.at(shape.name)) << shape.name;
  }
}

TEST(Synth, SpreadsTokensOverAllExpertsInEveryLayer) {
  constexpr size_t kTokens = 256;
  for (const char* shape : {"toy-mixtral", "toy-qwen2moe", "toy-qwen3moe"}) {
    Config config = find_shape(shape);
    config.layers = 12;
    const TempFolder folder;
    synthesize_model(config, find_mix("q4_0"), 1, folder / "model.gguf");
    const auto backend = make_backend("cpu", {});
    const Model model(read_gguf(folder / "model.gguf"), *backend);
    std::map<std::pair<const std::byte*, size_t>, double> loads;
    backend->observe([&](const kernels::Matrix& weights, size_t expert, const kernels::Rows& x) {
      loads[{weights.data, expert}] += static_cast<double>(x.count);
    });
    kernels::Random random(1);
    std::vector<Token> tokens(kTokens);
    for (Token& token : tokens) token = static_cast<Token>(random.below(config.vocabulary));
    Context(model, {kTokens}).run(std::array{Segment{0, tokens, kTokens}});

    const double even =
        static_cast<double>(kTokens * config.experts_used) / static_cast<double>(config.experts);
    for (const TensorSpec& spec : tensor_specs(config)) {
      for (size_t expert = 0; spec.role == Role::down && expert < config.experts; ++expert) {
        const double share = loads[{model.gguf.tensors.at(spec.name).data, expert}] / even;
        EXPECT_TRUE(share > 0.3 && share < 2) << shape << " " << spec.name << " " << expert << ": " << share;
      }
    }
  }
}

}  // namespace
}  // namespace inferlab::engine
