#include "lab/explain/findings.h"

#include "ci/testing.h"

namespace inferlab::lab {
namespace {

CellResult measured(const Settings& axes, double speed, const Settings& resolved = {}) {
  CellResult result;
  result.cell = Cell(axes);
  result.head = Measured{{1, "", speed, "t/s", 0, 0, {0}}, resolved, {}, 1, 0, 4};
  return result;
}

std::vector<std::string> suspected(const std::vector<CellResult>& results, const std::string& axis) {
  std::vector<std::string> found;
  const std::vector<std::string> isas{"scalar", "avx2", "avxvnni", "avx512", "avx512vnni"};
  for (const Suspicion& s : suspicions(results, isas, {})) {
    found.push_back(s.rule + ": " + s.slower[axis] + " < " + s.faster[axis]);
  }
  return found;
}

TEST(Findings, SuspectOnlyLikeCellsInTheWrongOrder) {
  using testing::ElementsAre;
  EXPECT_THAT(suspected({measured({{"type", "f32"}}, 10), measured({{"type", "bf16"}}, 5),
                         measured({{"type", "f16"}}, 20), measured({{"type", "q4_0"}}, 1),
                         measured({{"type", "f16"}, {"model", "larger"}}, 1)},
                        "type"),
              ElementsAre("narrow-float: bf16 < f32"));
  EXPECT_THAT(suspected({measured({{"test", "pp1"}}, 50), measured({{"test", "pp2"}}, 80),
                         measured({{"test", "pp5"}}, 60), measured({{"test", "pp6@d9"}}, 1),
                         measured({{"test", "pp64"}}, 1), measured({{"test", "tg8"}}, 1)},
                        "test"),
              ElementsAre("batch-cliff: pp5 < pp2"));
  EXPECT_THAT(
      suspected({measured({{"threads", "6"}}, 229, {{"threads", "6"}}), measured({}, 26, {{"threads", "8"}})},
                "threads"),
      ElementsAre("thread-scaling: default < 6"));
  EXPECT_THAT(
      suspected({measured({{"isa", "scalar"}}, 2, {{"isa", "scalar"}}), measured({}, 1, {{"isa", "avx2"}})},
                "isa"),
      ElementsAre("isa-order: auto < scalar"));
}

TEST(Findings, HoldAnIsaOnlyAgainstThoseThatItExtends) {
  const auto on = [](const std::string& isa, double speed) {
    return measured({{"isa", isa}}, speed, {{"isa", isa}});
  };
  EXPECT_THAT(suspected({on("avx2", 1), on("avxvnni", 4), on("avx512", 2), on("avx512vnni", 3)}, "isa"),
              testing::ElementsAre("isa-order: avx512vnni < avxvnni"));
}

TEST(Findings, HoldNarrowActivationsAndCachesAgainstF32) {
  using testing::ElementsAre;
  const auto product = [](const std::string& type, const std::string& activations, double speed) {
    return measured({{"type", type}, {"activations", activations}}, speed);
  };
  EXPECT_THAT(suspected({product("f32", "auto", 10), product("bf16", "bf16", 5), product("bf16", "int8", 1),
                         product("sfp", "f32", 4), product("sfp", "bf16", 3), product("q4_0", "bf16", 1)},
                        "activations"),
              ElementsAre("narrow-float: bf16 < auto", "narrow-float: bf16 < f32"));
  EXPECT_THAT(
      suspected({measured({{"kv", "f32"}}, 10), measured({}, 5), measured({{"kv", "q8_0"}}, 1)}, "kv"),
      ElementsAre("narrow-float: f16 < f32"));
}

TEST(Findings, NameAScalarKernelOnlyUnderAVectorIsa) {
  const auto routed = [](const std::string& isa, const std::string& kernel) {
    CellResult result = measured({{"test", isa + kernel}}, 1, {{"isa", isa}});
    if (result.head) result.head->routes = {{.op = "matmul", .type = "", .kernel = kernel, .reason = "why"}};
    return result;
  };
  EXPECT_TRUE(
      scalar_route_findings(std::array{routed("scalar", "a.scalar"), routed("avx2", "a.avx2")}).empty());
  const std::vector<Finding> found =
      scalar_route_findings(std::array{routed("avx", "a.scalar"), routed("neon", "a.scalar")});
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].message, "a.scalar serves engine/avxa.scalar and 1 more despite a vector ISA: why");
}

}  // namespace
}  // namespace inferlab::lab
