#include "engine/model/config.h"

#include <cmath>

#include "ci/testing.h"
#include "engine/convert/shapes.h"
#include "engine/error.h"
#include "engine/model/rope.h"

namespace inferlab::engine {
namespace {

using testing::FloatNear;
using testing::HasSubstr;

// A file's header, with no weights behind it.
Gguf header_of(const Config& config) {
  Gguf gguf{{MappedFile("/proc/self/exe")}, {}, {}};
  write_config(config, gguf.metadata);
  for (const TensorSpec& spec : tensor_specs(config))
    gguf.tensors[spec.name] = {nullptr, spec.rows, spec.cols};
  return gguf;
}

TEST(Config, ReadsWhatItWrites) {
  for (const NamedShape& shape : shapes())
    EXPECT_TRUE(read_config(header_of(shape.config)) == shape.config) << shape.name;
  Config odd = find_shape("toy-gemma2");
  odd.window_period = 0;
  odd.local_rope_base = 50;
  odd.score_cap = odd.logit_cap = 0;
  odd.rope_scaling = {4, 512, 1.5F};
  EXPECT_TRUE(read_config(header_of(odd)) == odd);
}

// No size is believed unless a tensor of that size backs it.
RC_GTEST_PROP(Config, RefusesAnySizeThatTheTensorsLack, ()) {
  const Config config = shapes()[*rc::gen::inRange<size_t>(0, shapes().size())].config;
  const auto name = *rc::gen::element<std::string>("block_count", "embedding_length", "attention.head_count",
                                                   "attention.head_count_kv", "attention.key_length",
                                                   "vocab_size", "expert_count");
  const std::string key = fmt::format("{}.{}", config.architecture.name, name);
  Gguf gguf = header_of(config);
  const size_t value = *rc::gen::arbitrary<uint32_t>() >> *rc::gen::inRange(0, 32);
  RC_PRE(value != gguf.metadata.count(key, 0));
  gguf.metadata.set_count(key, value);
  RC_ASSERT_THROWS_AS(read_config(gguf), Error);
}

TEST(Config, HasLlamaCppsDefaults) {
  Gguf gemma2 = header_of(find_shape("toy-gemma2"));
  gemma2.metadata.erase("gemma2.attention.sliding_window");
  const Config two = read_config(gemma2);
  EXPECT_EQ(std::tuple(two.window_of(0), two.window_of(1), two.score_cap, two.logit_cap),
            std::tuple(4096, 0, 50, 30));

  const Config three = read_config(header_of(find_shape("gemma3-4b")));
  EXPECT_EQ(std::tuple(three.window_of(4), three.window_of(5), three.window_of(6)),
            std::tuple(1024, 0, 1024));
  EXPECT_FLOAT_EQ(make_rope(three, true, {}).frequencies[64], 1e-2F);
  EXPECT_FLOAT_EQ(make_rope(three, false, {}).frequencies[64], 1e-3F / 8);
  EXPECT_FLOAT_EQ((Config{62, 5376, 21504, 32, 16, 128, 1, 1, 1, 1, true, kGemma3}.query_scale()),
                  1 / std::sqrt(168.0F));

  // The first files of this model had no keys for its experts' widths.
  Gguf qwen = header_of(find_shape("qwen1.5-moe-a2.7b"));
  qwen.metadata.set_count("qwen2moe.feed_forward_length", 5632);
  qwen.metadata.erase("qwen2moe.expert_feed_forward_length");
  qwen.metadata.erase("qwen2moe.expert_shared_feed_forward_length");
  EXPECT_TRUE(read_config(qwen) == find_shape("qwen1.5-moe-a2.7b"));
}

// Qwen 2.5's long context. Pairs up to 23 turn over 32 times in it, and those from 40 less than once.
TEST(Config, StretchesOnlyTheSlowPairsForYarn) {
  Gguf gguf = header_of(find_shape("qwen2.5-7b"));
  gguf.metadata.set_text("qwen2.rope.scaling.type", "yarn");
  gguf.metadata.set_real("qwen2.rope.scaling.factor", 4);
  const Rope rope = make_rope(read_config(gguf), false, {});
  const std::vector<float> plain = base_frequencies(1e6F, 128);
  for (const auto& [pair, ratio] : {std::pair{23, 1.0F}, {24, 1 - 0.75F / 17}, {40, 0.25F}, {63, 0.25F}}) {
    EXPECT_THAT(rope.frequencies[pair] / plain[pair], FloatNear(ratio, 1e-6F)) << pair;
  }
  EXPECT_THAT(rope.magnitude, FloatNear(1.13863F, 1e-5F));
}

TEST(Config, RefusesModelsThatItWouldGetWrong) {
  const auto error = [&](const auto& change, const char* shape = "toy") {
    Gguf gguf = header_of(find_shape(shape));
    change(gguf);
    return error_from([&] { read_config(gguf); });
  };
  const auto with_count = [&](const char* key, size_t value, const char* shape = "toy") {
    return error([&](Gguf& g) { g.metadata.set_count(key, value); }, shape);
  };
  EXPECT_THAT(error([](Gguf& g) { g.metadata.set_text("general.architecture", "mamba"); }),
              HasSubstr("mamba"));
  EXPECT_THAT(error([](Gguf& g) { g.metadata.set_text("llama.rope.scaling.type", "longrope"); }),
              HasSubstr("longrope RoPE scaling"));
  EXPECT_THAT(error([](Gguf& g) { g.metadata.set_real("llama.rope.scaling.factor", NAN); }),
              HasSubstr("factor is nan"));
  EXPECT_THAT(error([](Gguf& g) { g.metadata.set_flag("llama.attention.causal", false); }),
              HasSubstr("attention.causal"));
  EXPECT_THAT(with_count("llama.attention.head_count", 0), HasSubstr("head_count is 0"));
  EXPECT_THAT(with_count("llama.rope.dimension_count", 32), HasSubstr("dimension_count differs"));
  EXPECT_THAT(with_count("llama.expert_used_count", 9, "toy-mixtral"),
              HasSubstr("is 9, and should be from 1 to 8"));
  EXPECT_THAT(with_count("llama.expert_group_count", 2, "toy-mixtral"), HasSubstr("groups of experts"));
  EXPECT_THAT(with_count("qwen3moe.block_count", 257, "qwen3-30b-a3b"), HasSubstr("32768 experts in all"));
  EXPECT_THAT(with_count("gemma2.attention.head_count", 1024, "gemma2-2b"), HasSubstr("wider than"));
  EXPECT_THAT(with_count("qwen3.expert_count", 8, "toy-qwen3"), HasSubstr("expert_count is 8"));
  EXPECT_THAT(error([](Gguf& g) { g.tensors.erase("blk.1.ffn_up.weight"); }),
              HasSubstr("blk.1.ffn_up.weight is missing"));
  EXPECT_THAT(error([](Gguf& g) { g.tensors["blk.0.ffn_up.bias"] = {}; }),
              HasSubstr("ffn_up.bias is not part"));
  EXPECT_THAT(error([](Gguf& g) { --g.tensors["blk.0.attn_k.weight"].rows; }), HasSubstr("is 127 by 256"));
}

}  // namespace
}  // namespace inferlab::engine
