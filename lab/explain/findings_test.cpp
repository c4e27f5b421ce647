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
  for (const Suspicion& s : suspicions(results, std::array<std::string, 2>{"scalar", "avx2"}, {})) {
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

}  // namespace
}  // namespace inferlab::lab
