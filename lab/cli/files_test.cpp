// lab import, lab export, and lab compare on files.
#include "lab/cli/testing.h"

namespace inferlab::lab {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

std::string table(const std::string& rate, const std::string& commit) {
  return fmt::format(R"(| model | threads | test | t/s |
| --- | --: | --: | --: |
| o'llama 7B Q4_0 | 8 | pp512 | {} ± 0.10 |
| o'llama 7B Q4_0 | 8 | tg128 @ d64 | 20.00 ± 0.01 |

build: {} (100)
)",
                     rate, commit);
}

class Files : public LabTest {
 protected:
  Files() {
    folder_.write("repo/old.md", table("100.00", "aaaaaaaa"));
    folder_.write("repo/new.md", table("80.00", "bbbbbbbb"));
  }
};

TEST_F(Files, AreComparedAsTwoOrAsOnePaste) {
  shell("cat old.md new.md > both; (echo 'This PR:'; cat new.md; echo '## master'; cat old.md) > comment");
  for (const std::string sides :
       {"old.md new.md", "both", "comment", "- < comment", "both#aaaaaaaa comment#'this pr'"}) {
    EXPECT_THAT(lab("gate " + sides), AllOf(StartsWith("1: BLOCKED  1 of 2 cells slower, 1 unchanged"),
                                            HasSubstr("25.0% slower"), HasSubstr("unpaired")))
        << sides;
  }
  EXPECT_THAT(lab("gate old.md"), StartsWith("2: lab: old.md does not hold exactly two sides"));
  EXPECT_THAT(lab("gate both new.md"), HasSubstr("pick one, as in both#aaaaaaaa"));
  EXPECT_FALSE(std::filesystem::exists(folder_ / "repo/.lab"));
}

TEST_F(Files, GiveNoVerdictWithoutASpreadOrAcrossHardware) {
  folder_.write("repo/wide", "Model | Test | t/s fix | t/s master | Speedup\nm | pp8 | 10 | 20 | 9.99");
  const json cell = lab_json("gate wide")["cells"][0];
  EXPECT_EQ(cell["verdict"], "inconclusive");
  EXPECT_NEAR(cell["slowdown"], 1, 1e-9);
  EXPECT_FALSE(cell.contains("interval"));
  folder_.write("repo/hosts",
                "before\nCPU | test | t/s\nx | pp8 | 20 ± 0.1\nafter\nCPU | test | t/s\ny | pp8 | 10 ± 0.1");
  EXPECT_THAT(lab("gate hosts"), AllOf(StartsWith("3:"), HasSubstr("different hardware")));
}

TEST_F(Files, ADefaultThatMovedIsACauseAndNotAnotherCell) {
  folder_.write("repo/new.md", "| model | fa | test | t/s |\n| o'llama 7B Q4_0 | 1 | pp512 | 50.00 ± 0.10 |");
  EXPECT_THAT(lab("gate old.md new.md --only pp512"),
              AllOf(StartsWith("1:"), HasSubstr("flash_attn: resolved to 1, and was its default")));
}

TEST_F(Files, ImportingAgainChangesNothingAndABadFileStoresNothing) {
  folder_.write("repo/bad.csv", "commit,time,test,value,unit\na,2025-01-02,x,1,ms\nb,2025-01-03,x,fast,ms");
  EXPECT_THAT(lab("import old.md bad.csv"), StartsWith("2: lab: bad.csv:3: \"fast\" is not a number"));
  EXPECT_EQ(lab_json("import old.md")["added"], 2);
  const std::string stored = contents(folder_ / "repo/.lab/results.db");
  shell("sed 's/$/\\r/' old.md > windows; cat old.md new.md > longer");
  EXPECT_EQ(lab_json("import old.md windows")["added"], 0);
  EXPECT_TRUE(contents(folder_ / "repo/.lab/results.db") == stored);
  EXPECT_EQ(lab_json("import longer")["added"], 2);
}

TEST_F(Files, ExportsReadBackAsTheSameFigures) {
  lab("import old.md new.md");
  for (const std::string format : {"llama-bench-json", "llama-bench-sql", "csv"}) {
    shell("lab export -o " + format + " > exported");
    const json report = lab_json("compare exported#aaaaaaaa exported#bbbbbbbb");
    EXPECT_NEAR(report["cells"][0]["slowdown"], 0.25, 1e-6) << format;
    EXPECT_EQ(report["cells"][0]["verdict"], "regressed") << format;
    EXPECT_THAT(report["cells"][1]["id"].get<std::string>(),
                AllOf(HasSubstr("o'llama 7B Q4_0"), HasSubstr("tg128@d64")));
  }
  for (const std::string format : {"gbench-json", "gbench-csv"}) {
    EXPECT_NEAR(lab_json("export -o " + format + " | lab import - --dry-run")["cells"][1]["value"], 5e7, 1)
        << format;
  }
  // Python's sqlite3 is not ours.
  EXPECT_EQ(shell(R"sh(lab export -o llama-bench-sql | python3 -c 'import sqlite3, sys
db = sqlite3.connect(":memory:"); db.executescript(sys.stdin.read())
print(db.execute("SELECT sum(avg_ts), max(n_depth), min(n_threads) FROM test").fetchone())')sh")
                .out,
            "(220.0, 64, 8)\n");
}

TEST_F(Files, TheEarlierCommitIsTheBaseAndOurOwnReportIsAResultFile) {
  folder_.write("repo/plain.csv", "commit,time,test,value,unit\nb,2025-01-03,x,3,ms\na,2025-01-02,x,2000,us");
  EXPECT_NEAR(lab_json("compare plain.csv")["cells"][0]["slowdown"], 0.5, 1e-9);
  shell("lab compare old.md new.md -o json > report");
  EXPECT_NEAR(lab_json("compare old.md report")["cells"][0]["slowdown"], 0.25, 1e-9);
}

TEST_F(Files, NamesStayTextInCsv) {
  folder_.write("repo/plain.csv", "test,value,unit\n\"=cmd(\"\"a,b\"\")\",2,ms");
  EXPECT_THAT(lab("import plain.csv -o csv"), HasSubstr(R"x(,"'=cmd(""a,b"")",2,ms,lower)x"));
  EXPECT_EQ(lab_json("export -o csv | lab import - --dry-run")["cells"][0]["test"], "=cmd(\"a,b\")");
}

}  // namespace
}  // namespace inferlab::lab
