#include "engine/convert/mix.h"

#include <gmock/gmock.h>

#include "engine/convert/shapes.h"

namespace inferlab::engine {
namespace {

using testing::ElementsAre;
using testing::Pair;

std::map<std::string_view, int> counts(const Config& config, std::string_view mix, bool weighed = false) {
  std::map<std::string_view, int> counts;
  for (const TensorSpec& spec : tensor_specs(config)) {
    ++counts[choose_format(find_mix(mix), spec, config, weighed).name];
  }
  return counts;
}

TEST(Mix, GivesSensitiveTensorsMoreBits) {
  const Config tiny = find_shape("tinyllama");
  EXPECT_THAT(counts(tiny, "q4_k_m"), ElementsAre(Pair("f32", 45), Pair("q4_k", 135), Pair("q6_k", 21)));
  EXPECT_THAT(counts(tiny, "q5_k_m"), ElementsAre(Pair("f32", 45), Pair("q5_k", 135), Pair("q6_k", 21)));
  EXPECT_THAT(counts(tiny, "q4_k_s"),
              ElementsAre(Pair("f32", 45), Pair("q4_k", 149), Pair("q5_k", 4 + 2), Pair("q6_k", 1)));
}

TEST(Mix, LooksAtGroupedQueriesAndAtImportance) {
  EXPECT_EQ(counts(find_shape("llama3-8b"), "iq4_xs")["q5_k"], 32 + 4);
  EXPECT_EQ(counts(find_shape("llama2-7b"), "iq4_xs")["q5_k"], 4);
  EXPECT_EQ(counts(find_shape("llama2-7b"), "iq4_xs", true)["q5_k"], 0);
  EXPECT_EQ(counts(find_shape("llama2-7b"), "q4_0")["q4_1"], 0);
  EXPECT_EQ(counts(find_shape("llama2-7b"), "q4_0", true)["q4_1"], 4);
}

TEST(Mix, KeepsRoutersExactAndSparesTheAttentionOfEightExperts) {
  const Config mixtral = find_shape("mixtral-8x7b");
  EXPECT_THAT(counts(mixtral, "q4_k_m"), ElementsAre(Pair("f32", 65 + 32), Pair("q4_k", 113),
                                                     Pair("q5_k", 32), Pair("q6_k", 17), Pair("q8_0", 64)));
  EXPECT_THAT(counts(mixtral, "mxfp4_moe"),
              ElementsAre(Pair("f32", 97), Pair("mxfp4", 96), Pair("q8_0", 130)));
}

TEST(Mix, ThatIsPlainChangesOnlyTheOutput) {
  for (const char* name : {"q3_k", "q4_k", "q5_k", "mxfp4"}) {
    EXPECT_THAT(counts(find_shape("mixtral-8x7b"), name),
                testing::UnorderedElementsAre(Pair("f32", 97), Pair(name, 225), Pair("q6_k", 1)));
  }
}

TEST(Mix, FallsBackUntilTheRowsFit) {
  Config smol = find_shape("smollm2-135m");
  EXPECT_THAT(counts(smol, "q4_k_m"), ElementsAre(Pair("f32", 61), Pair("q4_k", 16), Pair("q5_0", 166),
                                                  Pair("q6_k", 14), Pair("q8_0", 15)));
  smol.width = smol.ffn_width = smol.head_size = 48;
  EXPECT_THAT(counts(smol, "q4_k_m"), ElementsAre(Pair("f16", 211), Pair("f32", 61)));
}

}  // namespace
}  // namespace inferlab::engine
