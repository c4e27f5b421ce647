#include <fmt/ranges.h>

#include "ci/testing.h"
#include "lab/import/numbers.h"
#include "lab/import/reader.h"

namespace inferlab::lab {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// "label: test = value unit" for each result.
std::vector<std::string> results(const std::string& text) {
  std::vector<std::string> all;
  for (const Measurement& m : read_results(text, "f").measurements) {
    if (m.status == Status::ok)
      all.push_back(
          fmt::format("{}{} = {:g} {}", m.label.empty() ? "" : m.label + ": ", m.test, m.value, m.unit));
  }
  return all;
}

std::vector<std::string> warnings(const std::string& text) { return read_results(text, "f").warnings; }
std::string error(const std::string& text) {
  return error_from([&] { read_results(text, "f"); });
}

RC_GTEST_PROP(Import, ATableReadsTheSameHoweverItIsPasted, (bool bordered, bool bold, bool has_speedup)) {
  const std::string between = *rc::gen::element(" | ", "|", "\t", " \t", "   ", " ");
  const std::string sign = *rc::gen::element(" ± ", "±", " ┬▒ ", " \xb1 ", " +/- ");
  const std::string start = std::string(*rc::gen::element("", "> ", "    ", "> > ")) +
                            (bordered && between.find('|') != std::string::npos ? "| " : "");
  const std::string end = *rc::gen::element("\n", "\r\n", "\n\n", "\nggml_vulkan: 0 = GPU | fp16: 1\n");
  const bool commas = *rc::gen::arbitrary<bool>();
  const auto hundredths =
      *rc::gen::nonEmpty(rc::gen::container<std::vector<int>>(rc::gen::inRange(1, 1'000'000)));
  const auto number = [&](int n) { return fmt::format("{}{}{:02}", n / 100, commas ? ',' : '.', n % 100); };
  const auto line = [&](std::vector<std::string> cells, const std::string& last) {
    if (has_speedup) cells.push_back(last);
    return fmt::format("{}{}{}", start, fmt::join(cells, between), end);
  };
  std::string text = line({"model", "size", "backend", "threads", "test", "t/s"}, "speedup");
  for (const int n : hundredths) {
    const std::string figure = number(n) + sign + number(n / 50 + 1);
    text += line({"llama 7B Q4_K - Medium", "3.80 GiB", "CPU", "8", "tg128 @ d512",
                  bold && between.find('|') != std::string::npos ? "**" + figure + "**" : figure},
                 "1.13x");
  }
  const Reading reading = read_results(text, "f");
  RC_ASSERT(reading.warnings.empty());
  RC_ASSERT(reading.measurements.size() == hundredths.size());
  for (size_t i = 0; i < hundredths.size(); ++i) {
    const Measurement& m = reading.measurements[i];
    const int spread = hundredths[i] / 50 + 1;
    RC_ASSERT(m.cell().id() == "llama-cpp/llama 7B Q4_K_M/stored/auto/cpu/t8/tg128@d512");
    RC_ASSERT(m.value == hundredths[i] / 100.0);
    RC_ASSERT(m.spread.value() == spread / 100.0);
  }
}

RC_GTEST_PROP(Import, AnyTextGivesResultsOrAnErrorOfOurs, ()) {
  const auto piece = rc::gen::element<std::string>(
      "|", "\t", ",", ";", " ", "\n", "\n", "\"", "'", "test", "t/s", "value", "unit", "ms", "avg_ts",
      "n_gen", "pp512", "1", "0", "1,234", "2.5", "1e999", "±", "{", "}", "[",
      "\"benchmarks\":", "INSERT INTO t (", ") VALUES (", "name", "real_time", "PP", "TG", "N_KV", "S_PP t/s",
      "build: abcdef1 (2)", "eval time = ", "Final estimate: PPL = ", "\ntest|t/s\n", "\ntest,value,unit\n",
      "\xff");
  const std::string text =
      fmt::to_string(fmt::join(*rc::gen::container<std::vector<std::string>>(piece), ""));
  try {
    for (const Measurement& m : read_results(text, "f").measurements)
      RC_ASSERT(m.status != Status::ok || (m.value > 0 && std::isfinite(m.value)));
  } catch (const Error& refusal) {
    RC_ASSERT(refusal.what()[0] == 'f');
  }
}

TEST(Import, ACommaIsReadByTheOtherNumbersOrRefused) {
  const std::string header = "test;value;unit\n";
  EXPECT_THAT(results(header + "a;1,234;ms\nb;2,5;ms"), ElementsAre("a = 1.234 ms", "b = 2.5 ms"));
  EXPECT_THAT(results(header + "a;1,234;ms\nb;2.5;ms"), ElementsAre("a = 1234 ms", "b = 2.5 ms"));
  EXPECT_THAT(results(header + "a;1.234;ms\nb;2.000,5;ms"), ElementsAre("a = 1234 ms", "b = 2000.5 ms"));
  EXPECT_THAT(error(header + "a;7;ms\nb;1,234;ms"),
              HasSubstr("f:3: \"1,234\" could have decimals or thousands"));
  EXPECT_THAT(error(header + "a;1.234;ms\nb;2,5;ms"), HasSubstr("f:2: \"1.234\" could"));
  EXPECT_THAT(error("test,value,unit\na,2,5,ms"), HasSubstr("f:2: it has 4 cells, and the header 3"));
}

TEST(Import, AnUnknownUnitNeedsADirection) {
  EXPECT_THAT(error("test,value,unit\na,2,points"), HasSubstr("add a column \"better\""));
  EXPECT_TRUE(read_results("test,value,unit,better\na,2,points,higher", "f").measurements[0].rate);
  EXPECT_FALSE(read_results("test,value,unit\na,2,ms/token", "f").measurements[0].rate);
}

TEST(Import, TimesBecomeUtcOrAreRefused) {
  for (const char* text : {"2025-03-21T10:00:00Z", "2025-03-21 12:00+02:00", "3/21/2025 10:00 AM",
                           "21.03.2025 10:00:00", "21 Mar 2025 10:00", "Mar 21, 2025 10:00", "1742551200"}) {
    EXPECT_EQ(read_time(text), "2025-03-21T10:00:00Z") << text;
  }
  EXPECT_THAT(error_from([] { read_time("01/02/2025"); }), HasSubstr("day or the month"));
  EXPECT_THAT(error_from([] { read_time("2025-02-30"); }), HasSubstr("is not a time"));
}

TEST(Import, ARowThatCannotBeReadIsNamed) {
  const std::string table = "| model | test | t/s |\n| m | pp8 | 2.00 ± 0.10 |\n";
  EXPECT_THAT(warnings(table + "| m | tg8 | OOM |\n| m | tg9 | 1.0 -> 2.0 |\n| tg8 | 3.00 ± 0.10 |\n| == "
                               "Repacked 9 tensors | | |"),
              ElementsAre(HasSubstr("f:3:"), HasSubstr("f:4:"), HasSubstr("f:5:")));
  EXPECT_THAT(warnings(table + "> | m | pp8 | 2.00 ± 0.10 |"), ElementsAre(HasSubstr("f:3: this quotes")));
  EXPECT_THAT(error("| m | pp8 | 2.00 ± 0.10 |"),
              HasSubstr("f:1: this looks like a result, and was left out: no header"));
  EXPECT_THAT(error("| model | test | t/s |\n|---|---|---|"), HasSubstr("no results"));
  EXPECT_THAT(error("| test | t/s | peak t/s |\n| pp8 | 2.0 | 3.0 |"), HasSubstr("llama-benchy"));
}

TEST(Import, SidesComeFromColumnsCellsAndHeadings) {
  EXPECT_THAT(results("test | t/s (mla = 0) | t/s (mla = 1) | Speedup\npp 8 | 1.5 | ~3 | 2.0"),
              ElementsAre("mla = 0: pp8 = 1.5 t/s", "mla = 1: pp8 = 3 t/s"));
  EXPECT_THAT(results("model | t/s (PP-512) | tg16 (t/s)\nm (PR) | 1.5 | 2.5"),
              ElementsAre("PR: pp512 = 1.5 t/s", "PR: tg16 = 2.5 t/s"));
  EXPECT_THAT(results("<details><summary>Before</summary>\n\nCPU\n\ntest\tt/s\npp8\t1.0\n</details>\n\nAnd "
                      "here is what I get with this PR:\n\ntest\tt/s\npp8\t2.0"),
              ElementsAre("Before: pp8 = 1 t/s", "PR: pp8 = 2 t/s"));
}

TEST(Import, ABuildLineBelongsToTheTableAboveUnlessItComesFirst) {
  const auto commits = [](const std::string& text) {
    std::vector<std::string> all;
    for (const Measurement& m : read_results(text, "f").measurements) all.push_back(m.commit);
    return all;
  };
  const std::string table = "| test | t/s |\n| pp8 | 1.0 |\n";
  EXPECT_THAT(commits(table + table + "build: bbbbbbb (2)"), ElementsAre("", "bbbbbbb"));
  EXPECT_THAT(commits("build: aaaaaaa (1)\n" + table + "build: bbbbbbb (2)\n" + table),
              ElementsAre("aaaaaaa", "bbbbbbb"));
}

TEST(Import, LlamaBenchsRecordsAgreeAcrossFormats) {
  const std::string object =
      R"({"model_type": "it's", "flash_attn": true, "n_prompt": 0, "n_gen": 8, "n_depth": 4, "avg_ns": 4000000000, "avg_ts": 2.0})";
  for (const std::string& text :
       {"[\n" + object + ",\n", object + "\n",
        std::string(
            "model_type,flash_attn,n_prompt,n_gen,n_depth,avg_ts\n\"it's\",\"1\",\"0\",\"8\",\"4\",\"2.0\""),
        std::string("CREATE TABLE IF NOT EXISTS test (\n avg_ts REAL\n);\nDROP TABLE arms;\nINSERT INTO test "
                    "(model_type, flash_attn, n_prompt, n_gen, n_depth, avg_ts) VALUES ('it's', '1', '0', "
                    "'8', '4', '2.0');")}) {
    const Reading reading = read_results(text, "f");
    ASSERT_EQ(reading.measurements.size(), 1) << text;
    EXPECT_EQ(reading.measurements[0].cell().id(),
              "llama-cpp/it's/stored/auto/cpu/tdefault/tg8@d4/flash_attn=1");
    EXPECT_EQ(reading.measurements[0].value, 2);
    EXPECT_THAT(reading.warnings, IsEmpty());
  }
  EXPECT_THAT(warnings("[" + object + ",\n{\"n_gen\": "),
              ElementsAre(HasSubstr("f:2: the JSON that starts here breaks off")));
  EXPECT_THAT(
      results(R"({"test": "tg8@pp512", "n_prompt": 512, "n_gen": 8, "avg_ns": 4000000000, "avg_ts": 2})"),
      ElementsAre("tg8@pp512 = 2 t/s"));
  EXPECT_THAT(error(R"({"n_gen": 8, "avg_ns": 4000000000, "avg_ts": 0.1})"), HasSubstr("may have slipped"));
}

TEST(Import, ASpreadsheetsSpellingMakesNoOtherCell) {
  const Measurement m = read_results(
                            "My report;;;;;;\nBuild commit;N threads;N batch;Tensor split;N gen;Avg "
                            "ts;Remarks\n3 469 684;16,0;4 096;0;8;2,5;fine",
                            "f")
                            .measurements.at(0);
  EXPECT_EQ(m.cell().id(), "llama-cpp/tg8/n_batch=4096/threads=16");
  EXPECT_EQ(m.commit, "3469684");
  EXPECT_EQ(m.label, "");
}

TEST(Import, AHeaderThatLacksABackEndIsAlignedFromTheRight) {
  const std::string text = "build_commit,build_number,cuda,cpu_info,n_gen,avg_ts\n1234567,9,1,0,CPU,8,2.5";
  EXPECT_THAT(results(text), ElementsAre("tg8 = 2.5 t/s"));
  EXPECT_THAT(warnings(text), ElementsAre(HasSubstr("f:2: it has 7 values for 6 names")));
}

TEST(Import, OnlyInSweepBenchIsTheCacheTheDepth) {
  EXPECT_THAT(results("PP TG N_KV T_PP s S_PP t/s T_TG s S_TG t/s\n512 128 1024 1.000 512.00 2.000 64.00"),
              ElementsAre("pp512 @ d1024 = 512 t/s", "tg128 @ d1024 = 64 t/s"));
  const Reading batched = read_results(
      R"({"n_kv_max": 4096, "n_threads": 2, "pp": 128, "tg": 16, "pl": 4, "n_kv": 576, "speed_pp": 9.5, "speed_tg": 3.5})",
      "f");
  EXPECT_EQ(batched.measurements.at(1).cell().id(), "llama-cpp/tg16@d128/sequences=4/threads=2");
}

TEST(Import, ReadsLogs) {
  const std::string operations =
      "Backend 1/2: CUDA0\n  ADD(ne=[1,2]):   ADD(ne=[1,2]):  80 runs -  1.25 us/run - 9 kB/run - "
      "\x1b[1;34m7.0 GB/s\x1b[0m\n  SUB(ne=[1]): not supported";
  EXPECT_THAT(results(operations), ElementsAre("ADD(ne=[1,2]) = 1.25 us"));
  EXPECT_THAT(warnings(operations), ElementsAre("f:3: SUB(ne=[1]) has no figure: not supported"));
  EXPECT_EQ(read_results("MUL_MAT(m=1,per=[0,1,2,3],k_v=0,o=1): 8 runs - 2.00 us/run", "f")
                .measurements[0]
                .cell()
                .id(),
            "llama-cpp/MUL_MAT(m=1)");
  EXPECT_THAT(results("q4_0\n vec_dot_q\n  64 values (0.00 MB)\n   avg cycles/32 vals : 0.00\n   float32 "
                      "throughput : 7.50 GB/s\n   quantized throughput : 1.00 GB/s"),
              ElementsAre("q4_0 vec_dot_q 64 = 7.5 GiB/s"));
  EXPECT_THAT(results("[1]9.1,[2]8.2,\nFinal estimate: PPL over 2 chunks for n_ctx=512 = 8.2000 +/- "
                      "0.10000\nllama_print_timings: load time = 4.00 ms"),
              ElementsAre("PPL = 8.2 ppl"));
  EXPECT_THAT(results("Mean    KLD:   0.012000 ±   0.000100\nSame top p: 95.100 ± 0.050 %"),
              ElementsAre("KLD = 0.012 nats", "Same top p = 95.1 %"));
  EXPECT_THAT(results("0.02.7 I llama_perf_context_print: prompt eval time = 49,50 ms / 7 tokens (inf tokens "
                      "per second)"),
              ElementsAre("prompt eval time = 49.5 ms"));
}

TEST(Import, GoogleBenchmarksAggregatesAreNotSamples) {
  const std::string console = R"(Benchmark   Time   CPU   Iterations
a<int, 2>   10.0 ns   9.0 ns   100 bytes_per_second=1.2Gi/s
a<int, 2>   14.0 ns   9.0 ns   100
a<int, 2>_mean   12.0 ns   9.0 ns   2
a<int, 2>_stddev   2.80 ns   0.00 ns   2
a<int, 2>_cv   23.00 %   0.00 %   2
running_mean   3.00 ms   3.00 ms   7
a_BigO   0.5 N   0.5 N
b   ERROR OCCURRED: 'no device')";
  EXPECT_THAT(results(console), ElementsAre("a<int, 2> = 12 ns", "running_mean = 3 ms"));
  EXPECT_THAT(warnings(console), ElementsAre("f:9: b has no figure: no device"));
  EXPECT_THAT(results("name,iterations,real_time,cpu_time,time_unit\n\"a_mean\",2,5,5,us\n\"a_stddev\",2,1,1,"
                      "us\n\"a_cv\",2,0.2,0.2,"),
              ElementsAre("a = 5 us"));
  EXPECT_THAT(
      results(
          R"({"benchmarks": [{"name": "a", "real_time": 2e1, "time_unit": "us", "x": NaN}, {"name": "a_BigO"}]})"),
      ElementsAre("a = 20 us"));
}

TEST(Import, ReadsHyperfineAndWhatPowerShellSaves) {
  const TempFolder folder;
  std::string wide = "\xff\xfe";
  for (
      const char c : std::string(
          R"({"results": [{"command": "ls", "mean": 0.5, "stddev": null, "times": [0.4, 0.6], "exit_codes": [0, 0]}]})"))
    wide += {c, '\0'};
  EXPECT_THAT(read_result_file(folder.write("f", wide)).measurements.at(0).samples, ElementsAre(0.4, 0.6));
}

}  // namespace
}  // namespace inferlab::lab
