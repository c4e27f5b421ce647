// The lab as users run it. Scratch repositories "build" a worker script that reports made-up times, so no
// verdict here depends on a clock.
#include "lab/cli/testing.h"

namespace inferlab::lab {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

std::string worker_script(const std::string& seconds, const std::string& kernel = "gemv",
                          const std::string& output = "AAAA") {
  return fmt::format(R"(#!/bin/sh
while read -r line; do case $line in
  *'"list"'*) echo '{{"protocol": 1, "offers": {{"isa": ["scalar"]}}}}' ;;
  *cuda*) echo '{{"unsupported": "no device"}}' ;;
  *'"output"'*) file=${{line#*'"file":"'}}; printf {2} > "${{file%%'"'*}}"; echo '{{}}' ;;
  *'"prepare"'*) cell=$line; echo '{{"workload": {{"version": 1, "work": 1, "unit": "t/s"}}}}' ;;
  *'"slice"'*) s={0}; echo "{{\"seconds\": $s}}" ;;
  *) echo '{{"routes": [{{"op": "matmul", "kernel": "{1}", "seconds": '$s'}}]}}' ;;
esac; done
)",
                     seconds, kernel, output);
}

class Cli : public LabTest {
 protected:
  Cli() {
    folder_.write("repo/lab.toml", R"(
      [build]
      command = 'echo >> "$LAB_CACHE/count"; install -D worker "$LAB_BUILD/bin/lab-worker-engine"'
      variants.slow = 'sed -i s/0.5/0.7/ worker; install -D worker "$LAB_BUILD/bin/lab-worker-engine"'
      [matrix]
      model = "toy:1"
      type = "q4_0"
      test = "tg1"
      include = { backend = "cuda" })");
    shell("git init -q -b master . && git config user.name test && git config user.email test@example.com");
    commit(worker_script("0.5"));
    shell("git checkout -qb pr");
  }

  void commit(const std::string& worker) {
    folder_.write("repo/worker", worker);
    ASSERT_TRUE(shell("git add . && git commit -qm change").ok);
  }

  size_t builds() { return contents(folder_ / "cache/count").size(); }
};

TEST_F(Cli, GateBlocksASlowerRouteAndNamesIt) {
  commit(worker_script("1.0", "gemm"));
  const std::string blocked = lab("gate master..pr");
  EXPECT_THAT(blocked, AllOf(StartsWith("1: BLOCKED  1 of 2 cells slower, 1 unsupported"),
                             HasSubstr("route changed, gemv -> gemm")));
  EXPECT_THAT(lab("compare master..pr"), StartsWith("0: REGRESSED"));
  EXPECT_THAT(lab("gate pr master"), StartsWith("0: IMPROVED"));
  EXPECT_THAT(lab("gate master..pr --threshold 200%"), StartsWith("0: PASS"));
  EXPECT_THAT(lab("gate master..pr --threshold 'tg1=200%' --threshold 'e*=1%'"), StartsWith("0: PASS"));
  const size_t again = blocked.find("again: lab ") + 11;
  EXPECT_THAT(lab(blocked.substr(again, blocked.find('\n', again) - again)),
              StartsWith("0: REGRESSED  1 of 1 cell"));
  EXPECT_EQ(builds(), 2);
}

TEST_F(Cli, AWaiverHoldsForItsCellsUpToItsLimitAndOnlyOnce) {
  commit(worker_script("0.6"));
  EXPECT_THAT(lab("gate master..pr --waive 'tg1 25% fixes an overflow'"),
              AllOf(StartsWith("0: WAIVED"), HasSubstr("waived: fixes an overflow")));
  for (const std::string flags : {"", "--waive 'tg1 15% too little'", "--waive 'tg2 any another cell'"}) {
    EXPECT_THAT(lab("gate master..pr " + flags), StartsWith("1: BLOCKED")) << flags;
  }
  EXPECT_THAT(lab("gate master..pr --waive 'tg1 25%'"), StartsWith("2: lab: write a waiver as"));
  commit(worker_script("0.5", "gemv", "BBBB"));
  EXPECT_THAT(lab("gate master..pr --waive 'tg1 900% new rounding'"), StartsWith("1: BLOCKED"));
  EXPECT_THAT(lab("gate master..pr --waive 'tg1 any new rounding'"), StartsWith("0: WAIVED"));
  commit(worker_script("$(kill -SEGV $$)"));
  EXPECT_THAT(lab("gate master..pr --waive '* any please'"), StartsWith("1: BLOCKED"));
}

TEST_F(Cli, AFindingRestsOnPairedRounds) {
  commit(worker_script("$s; case $cell in *bf16*) s=1 ;; *) s=0.5 ;; esac"));
  const json findings = lab_json("run -m toy --type f32,f16,bf16 -p 0")["findings"];
  ASSERT_EQ(findings.size(), 1);
  EXPECT_EQ(findings[0]["rule"], "narrow-float");
  EXPECT_THAT(findings[0]["message"].get<std::string>(),
              HasSubstr("bf16/auto/cpu/tdefault/tg128 is 100.0% slower [100.0, 100.0] than"));
}

TEST_F(Cli, AFirstRunSaysWhatItsUnsupportedCellsShare) {
  EXPECT_THAT(lab("run -m toy --backend cpu,cuda"),
              HasSubstr("2 cells unsupported: every cell on the cuda back end"));
}

TEST_F(Cli, FasterButWrongBlocks) {
  commit(worker_script("0.25", "gemv", "BBBB"));
  EXPECT_THAT(lab("gate master..pr"), AllOf(StartsWith("1: BLOCKED  1 of 2 cells wrong"),
                                            HasSubstr("squared error from the scalar reference is 9")));
}

TEST_F(Cli, TheSameBinaryIsTimedOnlyOnRequest) {
  shell("git commit -q --allow-empty -m nothing");
  EXPECT_EQ(lab_json("gate master..pr")["cells"][0]["rounds"], 1);
  EXPECT_EQ(lab_json("gate master..pr --fresh")["cells"][0]["rounds"], 4);
}

TEST_F(Cli, ARangeStartsAtTheMergeBase) {
  commit(worker_script("0.5") + "# a comment\n");
  shell("git checkout -q master");
  commit(worker_script("0.25"));
  EXPECT_THAT(lab("gate master..pr"), AllOf(StartsWith("0: PASS"), HasSubstr("merge base with master")));
  EXPECT_THAT(lab("gate master pr"), StartsWith("1: BLOCKED"));
}

TEST_F(Cli, UncommittedWorkCanBeTheHeadAndTheCheckoutIsUntouched) {
  folder_.write("repo/worker", worker_script("1.0"));
  folder_.write("repo/untracked", "new");
  const std::string state =
      "git status --porcelain; find .git -type f ! -name index | sort | xargs cksum; git ls-files -s";
  const std::string before = shell(state).out;
  EXPECT_THAT(lab("gate master"), AllOf(StartsWith("1: BLOCKED"), HasSubstr("with uncommitted changes")));
  EXPECT_THAT(lab("gate master..HEAD"), StartsWith("0: PASS"));
  EXPECT_EQ(shell(state).out, before);
}

TEST_F(Cli, ASavedReportOrACacheDoesNotMakeTheCheckoutDirty) {
  folder_.write("repo/cache/new.cpp", "");
  const auto head = [&] {
    return json::parse(
        shell("LAB_CACHE=$PWD/cache lab run -o json > report && cat report").out)["hosts"][0]["head"];
  };
  EXPECT_EQ(head()["dirty_tree"], "");
  folder_.write("repo/new.cpp", "");
  EXPECT_NE(head()["dirty_tree"], "");
}

TEST_F(Cli, SeesUncommittedWorkInASubmodule) {
  ASSERT_TRUE(shell("git clone -q . ../inner && git -c protocol.file.allow=always submodule -q add "
                    "\"$PWD/../inner\" inner && "
                    "ln -sf inner/worker worker && git commit -qam submodule")
                  .ok);
  EXPECT_THAT(lab("gate HEAD"), StartsWith("0: PASS"));
  folder_.write("repo/inner/worker", worker_script("1.0"));
  EXPECT_THAT(lab("gate HEAD"), StartsWith("1: BLOCKED"));
}

TEST_F(Cli, StoredRoundsCountOnlyForTheSameCpusAndPrograms) {
  commit(worker_script("$(cat " + folder_.write("seconds", "0.5").string() + ")"));
  shell("cp worker ../script && chmod +x ../script");
  EXPECT_THAT(lab("gate master ../script"), StartsWith("0: PASS"));
  ASSERT_TRUE(shell("taskset -c $(taskset -pc $$ | grep -oE '[0-9]+$') lab gate master..pr").ok);
  folder_.write("seconds", "1.0");
  EXPECT_THAT(lab("gate master ../script"), StartsWith("1: BLOCKED"));
  if (shell("nproc").out == "1\n") return;
  EXPECT_THAT(lab("gate master..pr"), StartsWith("1: BLOCKED"));
}

// Each stays until it is killed, and holds a lock that outlives a shell.
TEST_F(Cli, KillingTheLabKillsAllThatItStartedAndKeepsTheStoreSound) {
  const std::string linger =
      fmt::format("flock {0}/held sh -c 'touch {0}/started; sleep 200'", folder_.path.string());
  folder_.write("slow.toml", "build.command = \"" + linger + "\"");
  commit(worker_script("$(" + linger + ")"));
  for (const std::string flags : {"", "--matrix ../slow.toml"}) {
    EXPECT_TRUE(shell("rm -f ../started; lab gate master..pr " + flags +
                      " & until [ -e ../started ]; do sleep 0.01; done; "
                      "kill -9 $!; flock -w 60 ../held true")
                    .ok)
        << flags;
  }
  EXPECT_THAT(lab("gate master master"), StartsWith("0: PASS"));
}

// A round of this worker is one slice. It holds up its second until it is killed.
TEST_F(Cli, AnInterruptedGateCarriesOnFromItsStoredRounds) {
  const std::string at = folder_.path.string();
  commit(
      worker_script(fmt::format("1.0$(echo >> {0}/slices; [ $(wc -l < {0}/slices) != 2 ] || flock {0}/held "
                                "sh -c 'touch {0}/started; sleep 200')",
                                at)));
  for (const std::string signal : {"INT", "KILL"}) {
    // A background job would ignore SIGINT.
    EXPECT_TRUE(shell("rm -rf .lab ../started ../slices; env --default-signal lab gate master..pr & "
                      "until [ -e ../started ]; do sleep 0.01; done; kill -" +
                      signal + " $!; flock -w 60 ../held true")
                    .ok);
    EXPECT_EQ(lab_json("gate master..pr --stored --only cpu")["cells"][0]["rounds"], 1);
    EXPECT_THAT(lab("gate master..pr"), StartsWith("1: BLOCKED"));
  }
}

TEST_F(Cli, TwoLabsTakeTurns) {
  commit(worker_script(
      fmt::format("1.0$(echo $WHO >> {0}/order; until grep -qs waiting {0}/second; do sleep 0.01; done)",
                  folder_.path.string())));
  shell(
      "WHO=a lab gate master..pr --fresh & until [ -e ../order ]; do sleep 0.01; done; "
      "WHO=b lab gate master..pr --fresh 2> ../second; wait");
  EXPECT_EQ(shell("uniq ../order").out, "a\nb\n");
}

TEST_F(Cli, EachRoundGetsAnotherLinkOfTheSameObjects) {
  folder_.write("repo/lab.toml", R"(
      build.command = 'mkdir "$LAB_BUILD/bin"; c++ -ffunction-sections $LAB_LDFLAGS main.cpp -o "$LAB_BUILD/bin/lab-worker-engine"'
      matrix = { model = "toy:1", type = "q4_0", test = "tg1" })");
  std::string source = "#include <stdlib.h>\n";
  for (int i = 0; i < 20; ++i) source += fmt::format("int f{0}() {{ return {0}; }}\n", i);
  folder_.write(
      "repo/main.cpp",
      source +
          fmt::format(
              R"(int main() {{ return system("cd {}; cksum < /proc/$PPID/exe >> links; sh repo/worker"); }})",
              folder_.path.string()));
  commit(worker_script("0.5"));
  const std::string report =
      shell(R"(LAB_CACHE="$LAB_CACHE/with a space" lab gate pr pr --fresh --threshold 1%)").out;
  EXPECT_THAT(report, AllOf(StartsWith("PASS"), testing::Not(HasSubstr("cannot be relinked"))));
  EXPECT_EQ(shell("sort -u ../links | wc -l").out, "9\n");  // as built, and two for each of four rounds
  EXPECT_EQ(shell("find ../cache -name 'temporary-*'").out, "");
}

TEST_F(Cli, SaysWhenATightVerdictRestsOnOneLink) {
  commit(worker_script("1.0"));
  EXPECT_THAT(lab("gate master..pr"), testing::Not(HasSubstr("cannot be relinked")));
  EXPECT_THAT(lab("gate master..pr --threshold 1%"), HasSubstr("cannot be relinked"));
}

TEST_F(Cli, CalibrateCountsVerdictsAndStoresNothing) {
  const json series = lab_json("calibrate --trials 2")["series"];
  ASSERT_EQ(series.size(), 5);
  for (const json& each : series) EXPECT_EQ(each["blocked"], each["planted"] > 0 ? 2 : 0);
  EXPECT_THAT(lab("calibrate --trials 1 --planted 3%"), HasSubstr("3% in one cell  3%         1 of 1"));
  EXPECT_THAT(lab("calibrate --planted 3"), StartsWith("2: lab: write the threshold as a percentage"));
  EXPECT_FALSE(std::filesystem::exists(folder_ / "repo/.lab"));
}

TEST_F(Cli, InitWritesAPipelineAndOverwritesNothingUnasked) {
  const std::string config = contents(folder_ / "repo/lab.toml");
  ASSERT_TRUE(shell(R"(lab init --labels x64,arm-1 --setup 'echo "a: @LABELS@"' && test -x .ci/lab-ci)").ok);
  const std::filesystem::path workflow = folder_ / "repo/.github/workflows/lab-gate.yml";
  const std::string written = contents(workflow);
  EXPECT_THAT(written,
              AllOf(HasSubstr(R"(label: ["x64","arm-1"])"), HasSubstr(R"(run: "echo \"a: @LABELS@\"")")));
  EXPECT_THAT(shell("lab init").err, HasSubstr("lab-gate.yml exists and differs"));
  EXPECT_THAT(shell("lab init --force --labels 'a b'").err, HasSubstr("the label \"a b\" should be"));
  EXPECT_EQ(contents(workflow), written);
  EXPECT_TRUE(shell("lab init --force").ok);
  EXPECT_THAT(contents(workflow), HasSubstr("self-hosted"));
  EXPECT_EQ(contents(folder_ / "repo/lab.toml"), config);

  EXPECT_THAT(shell("rm lab.toml; touch .gitlab-ci.yml; lab init").out,
              StartsWith("wrote .lab-gate.gitlab-ci.yml\nwrote lab.toml\n"));
  EXPECT_EQ(lab_json("gate master --dry-run")["cells"],
            json::parse(shell("cd .. && lab run --matrix --dry-run -o json").out)["cells"]);
}

TEST_F(Cli, ShortLivedRunnersCanShareAName) {
  const json named = json::parse(shell("LAB_HOST=runner lab host -o json").out);
  EXPECT_EQ(named["name"], "runner");
  EXPECT_NE(named["id"], lab_json("host")["id"]);
}

TEST_F(Cli, ComparesVariantsAndPrograms) {
  EXPECT_THAT(lab("gate master master#slow"), AllOf(StartsWith("1: BLOCKED"), HasSubstr("40.0% slower")));
  folder_.write("repo/other", worker_script("1.0"));
  shell("chmod +x other");
  EXPECT_THAT(lab("gate master ./other"), StartsWith("1: BLOCKED"));
}

TEST_F(Cli, CrashesHangsAndLostCellsBlockAndAShortBudgetIsInconclusive) {
  commit(worker_script("$(kill -SEGV $$)"));
  EXPECT_THAT(lab("gate master..pr"),
              AllOf(StartsWith("1: BLOCKED  1 of 2 cells failed"), HasSubstr("signal 11")));
  commit(worker_script("$(sleep 600)"));
  EXPECT_THAT(lab("gate master..pr --timeout 2s"), StartsWith("1: BLOCKED  1 of 2 cells hung"));
  commit("#!/bin/sh\nwhile read -r line; do echo '{\"unsupported\": \"gone\"}'; done");
  EXPECT_THAT(lab("gate master..pr"), StartsWith("1: BLOCKED  1 of 2 cells missing"));
  commit(worker_script("0.5$(sleep 0.2)"));
  EXPECT_THAT(lab("gate master..pr --budget 0.3s --only cpu"), StartsWith("3: INCONCLUSIVE"));
}

TEST_F(Cli, ASecondRunIsJudgedAgainstTheFirst) {
  const json first = lab_json("run --matrix");
  EXPECT_FALSE(first.contains("verdict"));
  EXPECT_EQ(first["cells"][0]["value"], 2);
  EXPECT_EQ(first["cells"][1]["verdict"], "unsupported");
  const json second = lab_json("run --matrix");
  EXPECT_EQ(second["verdict"], "pass");
  EXPECT_EQ(second["cells"][0]["paired"], false);

  commit(worker_script("0.55"));
  const json third = lab_json("run --matrix");
  EXPECT_EQ(third["verdict"], "regressed");
  EXPECT_EQ(third["cells"][0]["paired"], true);
  // The baseline stays on the main branch.
  EXPECT_THAT(lab("run --matrix"), StartsWith("0: REGRESSED"));
  EXPECT_THAT(lab("run --matrix --baseline pr"), StartsWith("0: PASS"));

  const auto id = [](const json& report) {
    return report["hosts"][0]["run"]["id"].get<std::string>().substr(0, 8);
  };
  EXPECT_NEAR(lab_json("compare " + id(first) + " " + id(third))["cells"][0]["slowdown"], 0.1, 1e-6);
  EXPECT_THAT(lab("gate master..pr --stored"), StartsWith("1: BLOCKED"));
  EXPECT_THAT(lab("gate master..pr --stored -m toy"), StartsWith("2: lab: no host has stored results"));
}

TEST_F(Cli, ShowsOtherHostsFromTheStoreAndNeverComparesAcrossThem) {
  commit(worker_script("1.0"));
  ASSERT_FALSE(shell("HWLOC_SYNTHETIC='core:64 pu:1' lab gate master..pr").ok);
  EXPECT_THAT(lab("compare master..pr --stored"), HasSubstr("64 cores"));
  EXPECT_FALSE(lab_json("run --matrix").contains("verdict"));
  EXPECT_THAT(lab("gate master..pr"), StartsWith("1: BLOCKED  2 of 4 cells slower on 2 of 2 hosts"));
}

TEST_F(Cli, BadInputExitsWithTwoAndLeavesTheStoreAlone) {
  lab("run --matrix");
  const std::string stored = contents(folder_ / "repo/.lab/results.db");
  ASSERT_FALSE(stored.empty());
  shell("lab-engine synth toy -o ../whole.gguf && head -c 100000 ../whole.gguf > ../cut.gguf");
  folder_.write("bad.toml", "[matrix]\nmodle = 'toy'");
  folder_.write("strict.toml", "require.isa = 'avx512'");
  shell("git rm -q worker && git commit -qm 'lose the source'");
  const auto refused = [](const std::string& cause) { return AllOf(StartsWith("2: "), HasSubstr(cause)); };
  EXPECT_THAT(lab("run -m ../cut.gguf"), refused("cut.gguf: the file is truncated"));
  EXPECT_THAT(lab("run -m lab.toml"), refused("not a GGUF file"));
  EXPECT_THAT(lab("run --matrix ../bad.toml"),
              refused("bad.toml:2: unknown key \"modle\"; did you mean \"model\"?"));
  EXPECT_THAT(lab("run --matrix --isa axv2"), refused("did you mean \"avx2\"?"));
  EXPECT_THAT(lab("run --only nothing"), refused("matches no cell"));
  EXPECT_THAT(lab("run --treshold 5%"), refused("did you mean \"--threshold\"?"));
  EXPECT_THAT(lab("gate /bin/true master"), refused("does not answer as a worker"));
  EXPECT_THAT(lab("gate mastr..pr"), refused("unknown revision \"mastr\"; did you mean \"master\"?"));
  EXPECT_THAT(lab("gate master..pr"), refused("cannot stat 'worker'"));
  EXPECT_THAT(lab("gate master master --matrix ../strict.toml"), refused("requires the isa avx512"));
  EXPECT_THAT(lab("gate master..pr --stored"), refused("no host has stored results"));
  EXPECT_TRUE(contents(folder_ / "repo/.lab/results.db") == stored);
}

TEST_F(Cli, ExplainsAShallowClone) {
  commit(worker_script("1.0"));
  const Finished result = shell(
      "git clone -q --depth 1 --no-single-branch file://$PWD ../shallow && cd ../shallow && lab gate "
      "origin/master..origin/pr");
  EXPECT_EQ(result.ending, "exit code 2");
  EXPECT_THAT(result.err, HasSubstr("no merge base in this shallow clone. Run `git fetch --unshallow`"));
}

TEST_F(Cli, MeasuresTheRealEngineWithLlamaBenchsFlags) {
  const json report =
      json::parse(shell("cd .. && lab-engine synth toy -o real.gguf >&2 && "
                        "lab run -m real.gguf -p 4,0 -n 2 -d 0,16 -t 1 --isa auto,scalar -r 1 --format json")
                      .out);
  ASSERT_EQ(report["cells"].size(), 8);
  const json& last = report["cells"].back();
  EXPECT_EQ(last["id"], "engine/real/stored/scalar/cpu/t1/tg2@d16");
  EXPECT_GT(last["value"], 0);
  EXPECT_THAT(last["routes"].dump(), HasSubstr("matmul.q4_k.scalar"));
  EXPECT_EQ(last["metrics"]["kl_divergence"], 0);
  EXPECT_LT(report["cells"][0]["metrics"]["kl_divergence"], 1e-3);
  EXPECT_EQ(last["metrics"]["allocations"], 0);
  EXPECT_EQ(lab_json("host")["id"], report["hosts"][0]["id"]);
}

TEST_F(Cli, MeasuresLoadingTheFirstTokenAndSampling) {
  const json cells = json::parse(
      shell("cd .. && lab run -m toy --test load,ttft4,sample8 -d 0,64 -r 1 --format json").out)["cells"];
  ASSERT_EQ(cells.size(), 3);
  EXPECT_EQ(cells[0]["unit"], "ms");
  EXPECT_TRUE(cells[1]["metrics"].contains("kl_divergence"));
  EXPECT_GT(cells[2]["metrics"]["peak_memory"], 1 << 20);
}

TEST_F(Cli, TheEngineGeneratesTheSameTextFromTheSameSeed) {
  shell("lab-engine synth toy -o m.gguf");
  const auto text = [&](const std::string& flags) {
    return shell("lab-engine generate -m m.gguf -p abc -n 12 --ignore-eos " + flags).out;
  };
  EXPECT_THAT(text("-s 1"), StartsWith("abc"));
  EXPECT_EQ(text("-s 1 -t 1"), text("-s 1 -t 2"));
  EXPECT_NE(text("-s 1"), text("-s 2"));
  EXPECT_NE(text("-s -1"), text("-s -1"));
  folder_.write("repo/windows.txt",
                "\xef\xbb\xbf"
                "a\tb\r\n");
  EXPECT_EQ(shell("lab-engine generate -m m.gguf -n 0 -f windows.txt").out, "a\tb\n");
  EXPECT_EQ(shell(R"(lab-engine generate -m m.gguf -n 0 -p 'a\tb')").out, "a\tb\n");
  for (const std::string flags :
       {"-m lab.toml", "-m m.gguf --save-logits m.gguf", "-m m.gguf --temp nan", "-m m.gguf >/dev/full"}) {
    EXPECT_EQ(shell("lab-engine generate -p a -n 1 " + flags).ending, "exit code 2") << flags;
  }
}

}  // namespace
}  // namespace inferlab::lab
