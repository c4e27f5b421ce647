#include "ci/testing.h"
#include "lab/matrix/config.h"

namespace inferlab::lab {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::vector<std::string> ids(const std::string& toml, const std::filesystem::path& file = "lab.toml") {
  static const Generator generator = [] {
    Generator made(INFERLAB_BIN "/lab-engine", "");
    made.names();
    return made;
  }();
  Config config = built_in_config();
  parse_config(toml, file, config);
  RunnerContext context{generator, config.models};
  std::vector<std::string> all;
  for (const Cell& cell : expand(config.matrix, context)) all.push_back(cell.id());
  return all;
}

std::string error(const std::string& toml) {
  return error_from([&] { ids(toml); });
}

TEST(Matrix, CrossesAxesThenExcludesThenIncludes) {
  EXPECT_THAT(
      ids(R"([matrix]
                     model = "toy"
                     isa = ["avx2", "scalar"]
                     test = ["pp8", "tg4"]
                     depth = [0, 64]
                     exclude = [{ isa = "scalar", test = "pp*" }, { test = "tg4", depth = 64 }]
                     include = [{ isa = "scalar", threads = 2, depth = 0, type = "F16" }])"),
      ElementsAre("engine/toy/q4_k_m/avx2/cpu/tdefault/pp8", "engine/toy/q4_k_m/avx2/cpu/tdefault/tg4",
                  "engine/toy/q4_k_m/avx2/cpu/tdefault/pp8@d64", "engine/toy/q4_k_m/scalar/cpu/tdefault/tg4",
                  "engine/toy/f16/scalar/cpu/t2/pp8", "engine/toy/f16/scalar/cpu/t2/tg4"));
}

TEST(Matrix, SpellingsOfOneCellBecomeOne) {
  EXPECT_THAT(
      ids(R"([[matrix]]
                     model = ["toy", "TOY:2"]
                     threads = [2, "02"]
                     test = ["tg4@d8", "TG4 @ d8"]
                     [[matrix]]
                     kernel = "softmax-64"
                     type = ["q4_0", "q8_0"]
                     test = ["n1", "n1@d5"])"),
      ElementsAre("engine/toy/q4_k_m/auto/cpu/t2/tg4@d8", "kernels/softmax-64/f32/auto/cpu/tdefault/n1"));
}

TEST(Matrix, NamesRealModelsAfterTheirFiles) {
  const TempFolder folder;
  for (const char* file :
       {"a/real.gguf", "b/real.gguf", "toy.gguf", "models--Org--Name/snapshots/abc/config.json"}) {
    folder.write(file, "");
  }
  const auto with = [&](const std::string& models) {
    return ids("models.mine = 'b/real.gguf'\n[matrix]\ntest = 'tg1'\nmodel = " + models, folder / "lab.toml");
  };
  EXPECT_THAT(with("['a/real.gguf', 'mine', 'toy.gguf', 'models--Org--Name/snapshots/abc/']"),
              ElementsAre(HasSubstr("/real/stored/"), HasSubstr("/mine/stored/"),
                          HasSubstr("/toy.file/stored/"), HasSubstr("/Name/q4_k_m/")));
  EXPECT_THAT(error_from([&] { with("['a/real.gguf', 'b/real.gguf']"); }),
              HasSubstr("would both be called real"));
  EXPECT_THAT(error_from([&] { with("'c/real.gguf'"); }), HasSubstr("c/real.gguf does not exist"));
}

TEST(Matrix, ErrorsGiveTheLineAndTheNearestName) {
  const std::string start = "[matrix]\nmodel = 'toy'\ntest = 'tg1'\n";
  EXPECT_THAT(error(start + "thread = 2"),
              HasSubstr("lab.toml:4: unknown key \"thread\"; did you mean \"threads\"?"));
  EXPECT_THAT(error(start + "isa = [\n'avx2',\n'scaler']"),
              HasSubstr("lab.toml:6: unknown isa \"scaler\"; did you mean \"scalar\"?"));
  EXPECT_THAT(error(start + "exclude = [{type = 'q8_1'}]"),
              HasSubstr("lab.toml:4: unknown type \"q8_1\"; did you mean \"q8_0\"?"));
  EXPECT_THAT(error(start + "threads = -1"), HasSubstr("lab.toml:4: threads should be a whole number"));
  EXPECT_THAT(error(start + "type = []"), HasSubstr("lab.toml:4: the list for type is empty"));
  EXPECT_THAT(error(start + "kernel = 'softmax-8'"),
              HasSubstr("lab.toml:4: the engine runner has no kernel axis"));
  EXPECT_THAT(error(start + "type = q4_0"), HasSubstr("lab.toml:4: this is not valid TOML"));
  EXPECT_THAT(error(start + "[gate]\nthreshold = 5"),
              HasSubstr("lab.toml:5: write the threshold as a percentage"));
  EXPECT_THAT(error("\n[matrix]\nmodel = 'toy'"), HasSubstr("lab.toml:2: the engine runner needs a test"));
  EXPECT_THAT(error("[matrix]\nmodel = 'tinylama'"), HasSubstr("did you mean \"tinyllama\"?"));
  EXPECT_THAT(error("[matrix]\nkernel = 'attention-5x2x64'"), HasSubstr("a multiple of KV_HEADS"));
  EXPECT_THAT(error("[matrx]"), HasSubstr("did you mean \"matrix\"?"));
}

TEST(Matrix, FilesFromWindowsReadTheSame) {
  EXPECT_EQ(ids("\xef\xbb\xbf[matrix]\r\nmodel = 'toy'\r\ntest = 'tg1'\r\n"),
            ids("[matrix]\nmodel = 'toy'\ntest = 'tg1'"));
}

RC_GTEST_PROP(Matrix, HasOneCellForEachCombination, ()) {
  const auto list = [](size_t n) {
    std::string text;
    for (size_t i = 1; i <= n; ++i) text += std::to_string(i) + ",";
    return "[" + text + "]\n";
  };
  const size_t threads = *rc::gen::inRange(1, 9);
  const size_t depths = *rc::gen::inRange(1, 9);
  const std::string toml = "[matrix]\nmodel = 'toy'\ntest = ['pp1', 'tg1']\nthreads = " + list(threads) +
                           "depth = " + list(depths);
  RC_ASSERT(ids(toml).size() == 2 * threads * depths);
  RC_ASSERT(ids(toml + "exclude = {threads = 1, test = 'tg1'}").size() == 2 * threads * depths - depths);
}

TEST(Matrix, OnlyTakesPatternsOrWholeParts) {
  const Cell cell({{"model", "toy"}, {"type", "q4_k_m"}, {"test", "tg32"}});
  for (const char* pattern : {"tg32", "toy/q4_k_m", "engine/*/tg*", "*q4_k*"}) {
    EXPECT_TRUE(matches(pattern, cell)) << pattern;
  }
  for (const char* pattern : {"tg3", "q4_k", "kernels/*"}) EXPECT_FALSE(matches(pattern, cell)) << pattern;
}

TEST(Config, NeedsUnits) {
  EXPECT_DOUBLE_EQ(parse_threshold("2.5 %"), 0.025);
  EXPECT_EQ(parse_duration("1h30m").count(), 5400);
  EXPECT_EQ(parse_duration("0.5s").count(), 0.5);
  for (const char* text : {"", "5", "-5%", "0%", "5,5%"}) EXPECT_ANY_THROW(parse_threshold(text)) << text;
  for (const char* text : {"", "3", "0s", "3 weeks"}) EXPECT_ANY_THROW(parse_duration(text)) << text;
}

}  // namespace
}  // namespace inferlab::lab
