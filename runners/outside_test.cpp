// The parts of the runners for outside subjects that need no subject.
#include "ci/testing.h"
#include "runners/crossing.h"
#include "runners/llama-cpp/features.h"
#include "runners/loose_json.h"

namespace inferlab::lab {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST(LlamaFeatures, AreHeldAgainstTheHostInOldAndNewLines) {
  const std::set<std::string> host{"avx", "avx2", "fma", "avx512f", "avx512_vnni", "avx_vnni"};
  const std::string old_line = "AVX = 1 | AVX2 = 0 | AVX512 = 0 | FMA = 1 | NEON = 0 | ";
  EXPECT_EQ(llama::best_isa(old_line), "avx");
  EXPECT_THAT(llama::unused_features(old_line, host), ElementsAre("AVX2", "AVX512"));
  EXPECT_EQ(llama::best_isa("CPU : SSE3 = 1 | "), "scalar");
  EXPECT_THAT(llama::unused_features("CPU : SSE3 = 1 | ", {"avx2"}), ElementsAre("AVX2"));
  EXPECT_THAT(
      llama::unused_features("CPU : AVX = 1 | AVX2 = 1 | FMA = 1 | AVX512 = 1 | AVX512_VNNI = 1 |", host),
      IsEmpty());
}

TEST(PerfReport, MergesCopiesOfAFunctionAndLeavesOutTheLab) {
  const std::string report =
      " 50.00%\t 500  \tworker \tlibggml.so.0.9 \t[.] dot(int, float*) [clone .isra.0]\n"
      " 10.00%\t 100  \tworker \tlibggml.so.0.9 \t[.] dot(int, float*)\n"
      " 20.00%\t 200  \tlab    \t[kernel]       \t[k] fork\n"
      " 10.00%\t 100  \tworker \tlibgomp.so.1.0 \t[.] 0x000000000001f1d2\n"
      "  9.90%\t 99   \tworker \tlibgomp.so.1.0 \t[.] 0x000000000001f1e0\n"
      "  0.10%\t 1    \tworker \tlibc.so.6      \t[.] rare\n";
  EXPECT_THAT(read_perf_report(report, "lab"),
              ElementsAre(FieldsAre("code without symbols in libgomp.so", "libgomp.so", 199.0 / 800),
                          FieldsAre("dot(int, float*)", "libggml.so", 0.75)));
}

RC_GTEST_PROP(LooseJson, EndsWhereTheObjectDoesAndLeavesStringsAlone, (const std::string& after)) {
  const std::string text =
      *rc::gen::container<std::string>(rc::gen::elementOf(std::string("{}[]\"\\NaN: inf")));
  const std::string object = R"({"a": [-Infinity, NaN], "b": )" + nlohmann::json(text).dump() + "}";
  const LooseObject read = leading_object(object + after).value();
  RC_ASSERT(read.length == object.size());
  RC_ASSERT(read.value == nlohmann::json({{"a", {nullptr, nullptr}}, {"b", text}}));
  RC_ASSERT(!leading_object(object.substr(0, *rc::gen::inRange<size_t>(0, object.size()))));
}

TEST(LooseJson, RefusesDeepNesting) {
  EXPECT_THAT(error_from([] { leading_object("{\"a\":" + std::string(100'000, '[')); }), HasSubstr("nested"));
}

// A prompt of three layers, each of which needs two turns.
struct Layered final : Worker {
  Listing list() override { return {}; }
  Prepared prepare(const Cell& cell, const Input& /*input*/) override {
    EXPECT_EQ(cell.id(), "engine/m/stored/auto/cpu/t2/pp8");
    return {{7, "hash", 8, "t/s", 1, 1, {0, 0, 1}}, {}};
  }
  std::optional<Slice> slice(size_t index, Seconds /*turn*/) override {
    paused = !paused;
    return paused ? std::nullopt : std::optional(Slice{static_cast<double>(1 << index)});
  }
  bool paused = false;
};

TEST(Crossing, MakesOneSliceOfAPromptAndHidesThePeersAxes) {
  const auto worker = crossing(std::make_unique<Layered>(), true, false);
  const Cell cell({{"runner", "llama-cpp"},
                   {"model", "m"},
                   {"threads", "2"},
                   {"test", "pp8"},
                   {"repack", "1"},
                   {kAgainst, "engine"}});
  EXPECT_EQ(worker->prepare(cell, {}).workload, (Workload{0, "hash", 8, "t/s", 0, 0, {0}}));
  std::vector<double> passes;
  for (int turn = 0; turn < 12; ++turn) {
    if (const auto slice = worker->slice(0, Seconds(0.5))) passes.push_back(slice->seconds);
  }
  EXPECT_THAT(passes, ElementsAre(7, 7));
}

}  // namespace
}  // namespace inferlab::lab
