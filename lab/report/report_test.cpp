#include "lab/report/report.h"

#include <nlohmann/json.hpp>

#include <cmath>

#include "ci/testing.h"
#include "lab/report/summary.h"
#include "lab/report/text.h"
#include "runners/protocol/process.h"

namespace inferlab::lab {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

CellResult result(const std::string& model, double factor, const std::string& kernel) {
  const auto side = [](double seconds, const std::string& chosen) {
    return Measured{{1, "", 100, "t/s", 0, 0, {0}},
                    {},
                    {{"matmul", "q4_k", 8, 256, 1, chosen, "batch below the minimum", 1, seconds - 0.1},
                     {"rope", "f32", 1, 8, 1, "rope", "", 1, 0.1}},
                    seconds,
                    0.01,
                    4};
  };
  CellResult r;
  r.cell = Cell({{"model", model}, {"test", "tg8"}});
  r.verdict = r.by_time = factor > 1.05 ? Verdict::regressed : Verdict::pass;
  r.base = side(1, "gemv");
  r.head = side(factor, kernel);
  r.estimate = Estimate{std::log(factor), 0.001, 3};
  r.paired = true;
  return r;
}

Report gate_report(std::vector<CellResult> cells) {
  Report report{Report::Kind::gate, "master 1111111", "pr 2222222", "lab compare 1 2", 0.05, {{}}, {}, {}};
  report.hosts[0].host.name = "box";
  report.hosts[0].comparison.cells = std::move(cells);
  return report;
}

std::string render(const Report& report, const std::string& format, const Style& style = {}) {
  return find_output_format(format).report(report, style);
}

TEST(Report, OpensWithTheAnswerGroupsWhatMovedAndFoldsTheRest) {
  const Report report =
      gate_report({result("quiet", 1, "gemv"), result("a", 1.5, "gemm"), result("b", 4, "gemm")});
  const std::string text = render(report, "term");
  EXPECT_THAT(text, StartsWith("BLOCKED  2 of 3 cells slower, 1 unchanged (master 1111111 .. pr 2222222)\n"));
  EXPECT_THAT(text, HasSubstr(R"(2 cells regressed
  engine/b/stored/auto/cpu/tdefault/tg8  100 -> 25.0 t/s  4.00x slower [3.98, 4.02]
  engine/a/stored/auto/cpu/tdefault/tg8  100 -> 66.7 t/s  50.0% slower [49.1, 50.9]
    matmul q4_k, 1 token: route changed, gemv -> gemm ("batch below the minimum"); 100% of the added time
    again: lab compare 1 2 --only engine/b/stored/auto/cpu/tdefault/tg8
)"));
  EXPECT_THAT(text, Not(HasSubstr("quiet")));
  EXPECT_THAT(text, Not(HasSubstr("\x1b")));
  EXPECT_THAT(render(report, "term", {.colour = true, .verbose = true}),
              testing::AllOf(HasSubstr("quiet"), HasSubstr("\x1b[1;31m")));
}

TEST(Report, NamesWhatTheMovedCellsShare) {
  const auto title = [](const std::function<bool(const Cell&)>& moves) {
    std::vector<CellResult> cells;
    for (const char* type : {"q4_k", "q6_k"}) {
      for (const char* isa : {"avx", "avx2"}) {
        for (const char* test : {"pp2", "pp4", "pp512", "tg8", "tg8@d4096"}) {
          const Cell cell({{"model", "m"}, {"type", type}, {"isa", isa}, {"test", test}});
          cells.emplace_back(result("m", moves(cell) ? 2 : 1, "gemv")).cell = cell;
        }
      }
    }
    return summarize(gate_report(cells)).sections.at(0).groups.at(0).title;
  };
  EXPECT_EQ(title([](const Cell& c) { return c["type"] == "q6_k" && c["isa"] == "avx"; }),
            "5 cells regressed: every q6_k cell on avx");
  EXPECT_EQ(title([](const Cell& c) { return c["test"].size() == 3 && c["test"] != "tg8"; }),
            "8 cells regressed: every cell at batch 2 to 9");
  EXPECT_EQ(title([](const Cell& c) { return c["isa"] == "avx" && c["test"] != "pp2"; }),
            "8 cells regressed: 8 of the 10 cells on avx");
  EXPECT_EQ(title([](const Cell&) { return true; }), "20 cells regressed: every cell");
}

TEST(Report, TellsOfMoreCopyingAndOfProcessesThatTookTurns) {
  CellResult r = result("a", 2, "gemv");
  for (const auto& [side, bytes] : {std::pair{&r.base, 4}, {&r.head, 4096}}) {
    Measured m = side->value_or(Measured{});
    m.routes.at(0).copied_bytes = bytes;
    m.metrics = {{"alone", 1}};
    *side = m;
  }
  EXPECT_THAT(render(gate_report({r}), "term"),
              testing::AllOf(HasSubstr("4 -> 4096 bytes a pass"), HasSubstr("whole processes took turns")));
}

TEST(Report, DividesAnOperationsTimeAndTheWallTime) {
  CellResult r = result("a", 2, "gemv");
  for (const auto& [side, extra] : {std::pair{&r.base, 0.0}, {&r.head, 1.0}}) {
    Measured m = side->value_or(Measured{});
    m.routes.at(0).decode_seconds = 0.5 + extra;
    m.routes.at(0).wait_seconds = 0.1;
    m.metrics = {{"wall", 3 + extra}, {"phase.load", 1.5}, {"phase.timed", 1 + extra}, {"counter.cycles", 9}};
    *side = m;
  }
  EXPECT_THAT(render(gate_report({r}), "term"),
              HasSubstr("100% of the added time (reading and decoding weights 500 -> 1500, arithmetic 300 -> "
                        "300, barrier wait 100 -> 100 ms a pass)\n"
                        "    wall time 3000 -> 4000 ms a round: load 1500 -> 1500, timed 1000 -> 2000, "
                        "unexplained 500 -> 500\n"
                        "    events in a slice: cycles 9 -> 9\n"));
}

TEST(Report, TellsOfAChangedRouteEvenWhenTimeStoodStill) {
  EXPECT_THAT(render(gate_report({result("a", 1, "gemm")}), "term"),
              testing::AllOf(StartsWith("PASS"), HasSubstr("gemv -> gemm")));
}

TEST(Report, APooledLossBlocksByItself) {
  Report report = gate_report({result("a", 1.02, "gemv")});
  report.hosts[0].comparison.pooled = {Verdict::regressed, {0.02, 0.001, 3}, true};
  EXPECT_THAT(render(report, "term"), StartsWith("BLOCKED  the cells together regressed (2.0% slower"));
}

TEST(Report, JsonKeepsItsContract) {
  const auto json = nlohmann::json::parse(render(gate_report({result("a\xff", 1.25, "gemm")}), "json"));
  const auto& cell = json.at("cells").at(0);
  EXPECT_EQ(json.at("verdict"), "regressed");
  EXPECT_TRUE(json.at("findings").is_array());
  EXPECT_EQ(cell.at("test"), "tg8");
  EXPECT_EQ(cell.at("value"), 80);
  EXPECT_EQ(cell.at("unit"), "t/s");
  EXPECT_EQ(cell.at("verdict"), "regressed");
  EXPECT_NEAR(cell.at("slowdown"), 0.25, 1e-9);
  EXPECT_NEAR(cell.at("interval").at(0), 0.2427, 1e-4);
  EXPECT_THAT(cell.at("cause").get<std::string>(), HasSubstr("route changed"));
}

TEST(Report, JunitFailsWhatBlocks) {
  const std::string xml = render(gate_report({result("fine", 1, "gemv"), result("<&>", 2, "gemm")}), "junit");
  EXPECT_THAT(xml, HasSubstr(R"(<testsuite name="box" tests="2" failures="1" errors="0" skipped="0">)"));
  EXPECT_THAT(
      xml,
      HasSubstr(
          R"(name="engine/&#60;&#38;&#62;/stored/auto/cpu/tdefault/tg8"><failure message="regressed, 2.00x slower)"));
}

TEST(Report, UsersTextStaysText) {
  Report report = gate_report({result("a|b`c", 2, "<img>")});
  report.head = "[x](http://y) @team\n# \x1b[2J";
  const std::string markdown = render(report, "md");
  EXPECT_THAT(markdown, HasSubstr(R"(\[x\](http:&#8203;//y) @&#8203;team \#)"));
  EXPECT_THAT(markdown, HasSubstr(R"(| engine/a\|b\`c/)"));
  EXPECT_THAT(markdown, HasSubstr(R"(\<img\>)"));
  EXPECT_THAT(render(report, "term"), Not(HasSubstr("\x1b")));
}

RC_GTEST_PROP(ShellWord, ComesBackFromTheShellUnchanged, (const std::string& text)) {
  RC_ASSERT(run_to_end({{"sh", "-c", "printf %s " + shell_word(text)}}).out == text);
}

}  // namespace
}  // namespace inferlab::lab
