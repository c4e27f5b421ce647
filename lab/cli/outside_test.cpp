// The lab on subjects that are not this project's. No verdict that is asserted here depends on a clock.
#include "lab/cli/testing.h"

namespace inferlab::lab {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

std::vector<std::string> verdicts(const json& report) {
  std::vector<std::string> all;
  for (const json& cell : report["cells"])
    all.push_back(cell["test"].get<std::string>() + " " + cell["verdict"].get<std::string>());
  return all;
}

class Outside : public LabTest {
 protected:
  Outside() {
    shell("mkdir ../tools && printf '#!/bin/sh\\nexit 1' > ../tools/perf && chmod +x ../tools/perf");
  }

  std::string without_perf(const std::string& arguments) {
    return shell("PATH=../tools:$PATH lab " + arguments + " -q 2>&1").out;
  }

  void copy_suite(const std::string& kind, const std::string& names) {
    ASSERT_TRUE(shell(fmt::format("for name in {}; do cp {}/../tests/suite-{} $name; done", names,
                                  INFERLAB_BIN, kind))
                    .ok);
  }
  size_t starts() { return contents(folder_ / "repo/starts").size(); }
};

TEST_F(Outside, AnUnmodifiedSuiteIsGatedBenchmarkByBenchmark) {
  copy_suite("stock", "old slow broken");
  const json report = lab_json("gate --runner gbench old slow");
  EXPECT_THAT(verdicts(report), ElementsAre("dot<a[2]>(x+y)/manual_time regressed",
                                            "dot/repeats:2/manual_time pass", "dot./manual_time pass"));
  EXPECT_NEAR(report["cells"][0]["value"], 2e6, 1);
  EXPECT_NEAR(report["cells"][0]["slowdown"], 1, 1e-6);
  EXPECT_THAT(
      verdicts(lab_json("gate old broken --fresh")),
      ElementsAre(testing::EndsWith("pass"), testing::EndsWith("failed"), testing::EndsWith("missing")));
  EXPECT_THAT(lab("gate --runner gbench old slow --only nothing"),
              StartsWith("2: lab: --only nothing matches no cell"));
}

TEST_F(Outside, OurMainKeepsASuiteResidentOnlyIfBothSidesHaveIt) {
  copy_suite("resident", "old slow");
  EXPECT_THAT(shell("./old --benchmark_min_time=0.001").out, HasSubstr("dot./manual_time"));
  EXPECT_THAT(lab("gate old slow --threshold 200%"), StartsWith("0: PASS  3 of 3"));
  const size_t resident = starts();
  EXPECT_LE(resident, 1 + 2 * (2 + 4));  // two to list, and one for each round
  copy_suite("stock", "new");
  EXPECT_THAT(lab("gate old new"), StartsWith("0: PASS  3 of 3"));
  EXPECT_GE(starts(), resident + 2 * 3 * 4);
}

TEST_F(Outside, ACommandsFiguresAreGatedInTheirOwnDirections) {
  const std::string figures =
      R"( --figure 'speed t/s=(\S+) t/s' --figure 'size KiB=size (\d+)' --only speed --only size)";
  EXPECT_THAT(verdicts(lab_json("gate --runner command 'echo 1 t/s 20 t/s size 4' 'echo 10 t/s size 2 >&2'" +
                                figures)),
              ElementsAre("speed regressed", "size improved"));
  EXPECT_THAT(lab("gate --runner command 'echo 2 t/s size 4' 'echo 1,234 t/s size 4'" + figures),
              AllOf(StartsWith("1: BLOCKED"), HasSubstr(R"(the figure speed is "1,234")")));
  EXPECT_THAT(lab("gate --runner command true true --figure 'x=no group'"),
              StartsWith("2: lab: write a figure as"));
}

TEST_F(Outside, ACommandThatFailsHangsOrSwellsBlocks) {
  EXPECT_THAT(lab("gate --runner command true 'echo why >&2; exit 7'"),
              AllOf(StartsWith("1: BLOCKED  3 of 3 cells failed"), HasSubstr("exit code 7: why")));
  EXPECT_THAT(lab("gate --runner command true 'sleep 100' --timeout 0.5s --only wall"),
              StartsWith("1: BLOCKED  1 of 1 cell hung"));
  const json memory = lab_json(
      "gate --runner command true 'dd if=/dev/zero of=/dev/null bs=200M count=1' --only memory")["cells"][0];
  EXPECT_EQ(memory["verdict"], "regressed");
  EXPECT_NEAR(memory["value"], 205, 10);
  EXPECT_THAT(lab("gate --runner command true"), StartsWith("2: lab: give two command lines"));
}

TEST_F(Outside, WithoutPerfTheRouteIsSaidToBeUnknown) {
  EXPECT_THAT(without_perf(R"(gate --runner command 'echo 1' 'echo 2' --figure 'n ms=(\d)' --only n)"),
              HasSubstr("route: unknown, since perf"));
}

TEST_F(Outside, AWorkerListsItsOwnCellsAndGetsFindings) {
  folder_.write("repo/worker", R"(while read -r line; do case $line in
      *'"list"'*) echo '{"protocol": 1, "cells": [{"type": "f32", "test": "tg8"}, {"type": "bf16", "test": "tg8"}]}' ;;
      *'"prepare"'*) case $line in *bf16*) s=2 ;; *) s=1 ;; esac; echo '{"workload": {"version": 1, "work": 8, "unit": "t/s"}}' ;;
      *'"slice"'*) echo "{\"seconds\": $s}" ;;
      *) echo '{"unsupported": "no"}' ;;
    esac; done)");
  const json report = lab_json("run --runner worker --build 'sh worker'");
  EXPECT_EQ(report["cells"][1]["id"], "worker/tg8/type=bf16");
  EXPECT_EQ(report["cells"][1]["value"], 4);
  EXPECT_EQ(report["findings"][0]["rule"], "narrow-float");
}

class Llama : public Outside {
 protected:
  Llama() {
    shell("cp " INFERLAB_SOURCE "/runners/llama-cpp/fixture/* .");
    folder_.write("repo/m.gguf", "GGUF, but of no kind that our engine reads");
  }

  void install(const std::string& name, const std::string& defines, const std::string& header = "") {
    const Finished built =
        shell(fmt::format("mkdir -p {0}/lib {0}/include && (echo '{2}'; cat llama.h) > {0}/include/llama.h "
                          "&& cp llama.cpp {0}/include && "
                          "c++ -std=c++20 -shared -fPIC -Wl,-soname,libllama.so {1} {0}/include/llama.cpp -o "
                          "{0}/lib/libllama.so",
                          name, defines, header));
    ASSERT_TRUE(built.ok) << built.err;
  }

  void add_bench(const std::string& name, const std::string& nanoseconds) {
    const auto program = folder_.write("repo/" + name + "/llama-bench", fmt::format(R"(#!/bin/sh
        [ "$1" = --help ] && exec printf '  %s, x\n' -m -p -n -r -o -t -fa
        echo "$*" > arguments; echo 'a log line'; echo '[{{"avg_ns": {}}}]')",
                                                                                    nanoseconds));
    std::filesystem::permissions(program, std::filesystem::perms::owner_all);
  }
};

TEST_F(Llama, EachSideGetsItsOwnHeaderAndLibraryAndIsChecked) {
  install("a", R"(-DFEATURES='"AVX = 1 | NEON = 0"')", "#define OLD_NAMES");
  install("b", "-DLOGIT=9");
  const json report = lab_json("gate a b -m m.gguf -p 100 -n 3 -d 70 -fa 1 -ctk q8_0 -t 1");
  EXPECT_THAT(verdicts(report), ElementsAre("pp100@d70 wrong", "tg3@d70 wrong"));
  const json& cell = report["cells"][0];
  EXPECT_EQ(cell["id"], "llama-cpp/m/stored/auto/cpu/t1/pp100@d70/flash_attn=1/type_k=q8_0");
  EXPECT_THAT(cell["cause"].get<std::string>(), HasSubstr("KL divergence from the base"));
  EXPECT_EQ(cell["routes"], json({"FLASH"}));
  EXPECT_EQ(cell["resolved"]["n_batch"], "64");
  EXPECT_EQ(report["hosts"][0]["base"]["flags"], "AVX = 1 | NEON = 0");
  EXPECT_EQ(report["hosts"][0]["head"]["flags"], "AVX = 0 | NEON = 0");
  EXPECT_EQ(report["findings"][0]["rule"], "unused-isa");

  EXPECT_THAT(lab("gate b a -m m.gguf --test sample2 --repack 1"),
              AllOf(StartsWith("1: BLOCKED  1 of 1 cell missing"), HasSubstr("no setting for repack")));
  EXPECT_THAT(lab("run --build a -m m.gguf -p 0 --isa avx2"), HasSubstr("this build is for avx;"));
  EXPECT_THAT(lab("run --build a -m m.gguf -ngl 9"), StartsWith("2: lab: the command line: GPU layers need"));
  shell("ln -sf ../../a/lib/libllama.so b/lib/ && cp a/include/llama.h b/include");
  EXPECT_THAT(lab("gate a b -m m.gguf"), AllOf(StartsWith("2:"), HasSubstr("both load")));
}

TEST_F(Llama, BothSidesFallBackToLlamaBenchAndTheReportSaysSo) {
  install("a", "");
  add_bench("a", "1000000000");
  add_bench("b", "2000000000");
  EXPECT_THAT(without_perf("gate --runner llama-cpp a b -m m.gguf -p 0 -n 8 -fa on"),
              AllOf(StartsWith("BLOCKED"), HasSubstr("8.00 -> 4.00 t/s"),
                    HasSubstr("no resident worker can be made for b: it has no libllama")));
  EXPECT_THAT(contents(folder_ / "repo/arguments"),
              AllOf(StartsWith("-p 0 -n 8 -m /"), HasSubstr("-r 1 -o json -fa 1")));
  shell("echo '#error too new' >> a/include/llama.h");
  EXPECT_THAT(lab("gate a a -m m.gguf -p 0 -d 0,5"),
              AllOf(StartsWith("0: PASS"), HasSubstr("too new"), HasSubstr("has no -d")));
}

TEST_F(Llama, RevisionsAreBuiltWithTheUsersCommandAndAnIsaPicksItsVariant) {
  shell(
      "git init -q -b master . && git config user.name test && git config user.email test@example.com && git "
      "add . && git commit -qm first");
  EXPECT_THAT(lab("gate --runner llama-cpp master master -m m.gguf"), HasSubstr("give your build command"));
  folder_.write("repo/lab.toml", R"(
      build.command = 'mkdir out; c++ -std=c++20 -shared -fPIC llama.cpp -o out/libllama.so'
      build.variants.avx = """c++ -std=c++20 -shared -fPIC -DFEATURES='"AVX = 1"' llama.cpp -o $LAB_BUILD/libllama.so"""
      matrix = { runner = "llama-cpp", model = "m.gguf", isa = ["auto", "avx"], test = "tg2", flash_attn = true })");
  shell(
      "git checkout -qb pr && sed -i 's/define LOGIT 0/define LOGIT 9/' llama.cpp && git commit -qam second");
  const json report = lab_json("gate master..pr");
  EXPECT_THAT(verdicts(report), ElementsAre("tg2 wrong", "tg2 wrong"));
  EXPECT_EQ(report["cells"][0]["resolved"]["isa"], "scalar");
  EXPECT_EQ(report["cells"][1]["resolved"]["isa"], "avx");
}

TEST_F(Llama, OurEngineCanBeTheOtherSide) {
  add_bench("peer", "100000000000");
  const json cell = lab_json("compare peer " INFERLAB_BIN " -m toy -p 0 -n 4 -fa 1 --dry-run")["cells"][0];
  EXPECT_EQ(cell["id"], "llama-cpp/toy/q4_k_m/auto/cpu/tdefault/tg4/against=engine/flash_attn=1");
  EXPECT_THAT(lab("compare peer " INFERLAB_BIN " -m toy -p 0 -n 4 -fa 1"),
              AllOf(HasSubstr("0.0400 -> "), Not(HasSubstr("workloads"))));
}

}  // namespace
}  // namespace inferlab::lab
