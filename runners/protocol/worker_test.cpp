#include "runners/protocol/worker.h"

#include <fmt/format.h>

#include <csignal>

#include "ci/testing.h"
#include "runners/choices.h"
#include "runners/generator.h"
#include "runners/protocol/counters.h"
#include "runners/protocol/names.h"

namespace inferlab::lab {
namespace {

using testing::Contains;
using testing::Field;
using testing::HasSubstr;

constexpr Seconds kPatient{120};

std::unique_ptr<Worker> real(const std::string& runner) {
  return start_worker({{INFERLAB_BIN "/lab-worker-" + runner}}, kPatient);
}

std::string failure_of(const auto& request) {
  try {
    request();
  } catch (const WorkerFailure& failure) {
    return fmt::format("{}: {}", name(failure.status), failure.what());
  }
  return "none";
}

std::string slice_failure(const std::string& script, Seconds timeout = kPatient) {
  return failure_of(
      [&] { start_worker({{"sh", "-c", "read line; " + script}}, timeout)->slice(0, kPatient); });
}

TEST(Worker, TurnsEveryKindOfMisbehaviourIntoAResult) {
  EXPECT_EQ(slice_failure("echo '{\"seconds\": 1}'; read line"), "none");
  EXPECT_THAT(slice_failure("echo dying >&2; kill -SEGV $$"),
              HasSubstr("failed: the worker ended with signal 11 (Segmentation fault): dying"));
  EXPECT_THAT(slice_failure("exit 3"), HasSubstr("exit code 3"));
  EXPECT_THAT(slice_failure("echo hello"), HasSubstr("failed: a bad answer"));
  EXPECT_THAT(slice_failure("echo '{\"seconds\": 0}'"), HasSubstr("must take some time"));
  EXPECT_EQ(slice_failure("echo '{\"error\": \"no memory\"}'"), "failed: no memory");
  EXPECT_THAT(slice_failure("read never", Seconds(0.05)), HasSubstr("hung: no answer"));
  EXPECT_THAT(failure_of([] { start_worker({{"/no/such/program"}}, kPatient)->list(); }),
              HasSubstr("cannot run /no/such/program"));
  EXPECT_THAT(failure_of([] { start_worker({{"echo", R"({"protocol": 99})"}}, kPatient)->list(); }),
              HasSubstr("upgrade the lab"));
}

TEST(Worker, LeavesPausesOutOfASliceAndOutOfTheTimeout) {
  const TempFolder folder;
  const auto paused = [&](const std::string& start, bool finishes) {
    std::filesystem::remove(folder / "go");
    const std::string script = fmt::format(R"(
        read line; echo '{{"workload": {{"version": 1, "work": 1, "unit": "t/s"}}, "pausable": true}}'
        read line; until [ -e go ]; do :; done; echo '{{"start": {}, "seconds": 1e8}}'; read line)",
                                           start);
    const auto worker =
        start_worker({{"sh", "-c", script}, {}, folder.path}, finishes ? kPatient : Seconds(2));
    worker->prepare({}, {});
    std::optional<Worker::Slice> slice = worker->slice(0, Seconds(0.001));
    EXPECT_FALSE(slice.has_value());
    if (finishes) folder.write("go", "");
    while (!slice) slice = worker->slice(0, Seconds(0.001));
    return slice->seconds;
  };
  EXPECT_LT(paused("0", true), 1e8);
  EXPECT_EQ(paused("-2e8", true), 1e8);  // its clock was not running then
  EXPECT_THAT(failure_of([&] { paused("0", false); }), HasSubstr("hung"));
}

TEST(Resident, IsStoppedBetweenExchangesAndGoneAfterwards) {
  pid_t pid = 0;
  {
    Resident cat({{"cat"}});
    pid = cat.pid();
    for (const std::string line : {"one", "two"}) {
      cat.send(line);
      EXPECT_EQ(cat.resume(kPatient).value_or(Resident::Reply{}).text, line + "\n");
      EXPECT_THAT(contents(fmt::format("/proc/{}/stat", pid)), HasSubstr(") T "));
    }
  }
  EXPECT_NE(kill(pid, 0), 0);
}

TEST(EngineWorker, SlicesAPromptByLayerAndGenerationByToken) {
  const TempFolder folder;
  const Input input = Generator(INFERLAB_BIN "/lab-engine", folder.path).synthesize("toy", "q4_k_m");
  const auto worker = real("engine");
  const auto prepare = [&](const std::string& test) {
    return worker->prepare(Cell({{"model", "toy"}, {"test", test}, {"threads", "1"}}), input);
  };
  const Worker::Prepared prompt = prepare("pp600@d10");
  EXPECT_THAT(prompt.workload.kinds, testing::ElementsAre(0, 1, 2, 3));
  EXPECT_EQ(prompt.workload.work, 600);
  EXPECT_EQ(prompt.workload.inputs, input.hash);
  EXPECT_EQ(prompt.settings.at("threads"), "1");
  for (size_t i = 0; i < 6; ++i)
    EXPECT_GT(worker->slice(i % 4, kPatient).value_or(Worker::Slice{0}).seconds, 0);
  EXPECT_THAT(worker->profile(2), Contains(Field(&Route::batch, 88)));
  EXPECT_EQ(prepare("tg3").workload.kinds.size(), 3);
  EXPECT_THAT(worker->profile(0), Contains(Field(&Route::kernel, HasSubstr("q6_k"))));
}

TEST(EngineWorker, TellsPhasesDecodingAndLimits) {
  const TempFolder folder;
  const Input input = Generator(INFERLAB_BIN "/lab-engine", folder.path).synthesize("toy", "q4_k_m");
  const auto worker = real("engine");
  const bool vectors = worker->list().offers.at("isa").size() > 1;
  const Worker::Prepared prepared =
      worker->prepare(Cell({{"model", "toy"}, {"test", "pp8"}, {"threads", "1"}}), input);
  EXPECT_GT(prepared.seconds, prepared.phases.at("load") + prepared.phases.at("warm-up"));
  for (const Route& route : worker->profile(0)) {
    EXPECT_EQ(route.decode_seconds > 0, vectors && route.op == "matmul") << route.kernel;
    EXPECT_EQ(route.wait_seconds, 0);
  }
  EXPECT_EQ(std::ranges::count_if(worker->limits(), [](const auto& limit) { return limit.second > 0; }),
            vectors ? 2 : 0);
}

TEST(Counters, CountPageFaultsWhereTheHostAllowsIt) {
  const Counters counters(getpid());
  const std::vector<char> touched(64 << 20, 1);
  const Metrics totals = counters.totals();
  if (totals.empty()) GTEST_SKIP() << "this host does not allow perf_event_open";
  EXPECT_GE(totals.at("page_faults"), 16 * touched[totals.size()]);
}

TEST(EngineWorker, NeverTakesAnAxisAsAMereLabel) {
  const auto failure = [](const std::string& axis, const std::string& value) {
    return failure_of(
        [&] { real("engine")->prepare(Cell({{"model", "toy"}, {"test", "tg1"}, {axis, value}}), {}); });
  };
  EXPECT_THAT(failure("isa", "riscv"), HasSubstr("unsupported: this build has no riscv kernels"));
  EXPECT_THAT(failure("backend", "metal"), HasSubstr("unsupported: this build has no metal"));
  EXPECT_THAT(failure("route", "mmvq"), HasSubstr("unsupported: only a device's back end has routes"));
  EXPECT_THAT(failure("threads", "1024"), HasSubstr("unsupported: this host has"));
  EXPECT_THAT(failure("colour", "red"), HasSubstr("unsupported: this build cannot honour the axis colour"));
}

TEST(EngineWorker, TellsItsDeviceAndWhatCrossesTheBus) {
  const auto worker = real("engine");
  const std::vector<Host::Device> devices = worker->list().devices;
  if (devices.empty()) GTEST_SKIP() << "this host has no device";
  const TempFolder folder;
  const Input input = Generator(INFERLAB_BIN "/lab-engine", folder.path).synthesize("toy:1", "q8_0");
  const Cell cell({{"model", "toy"}, {"test", "tg1"}, {"backend", devices[0].backend}, {"route", "dmmv"}});
  EXPECT_THAT(worker->prepare(cell, input).settings.at("device"), HasSubstr(devices[0].name));
  EXPECT_TRUE(worker->slice(0, Seconds(1e-6)));  // it is never paused
  const std::vector<Route> routes = worker->profile(0);
  EXPECT_THAT(routes, Contains(Field(&Route::reason, "this route was asked for")));
  EXPECT_THAT(routes, Contains(Field(&Route::copied_bytes, 4)));
}

TEST(KernelsWorker, RunsEachOperationOnTheChosenIsa) {
  const TempFolder folder;
  const Input input = Generator(INFERLAB_BIN "/lab-engine", folder.path).synthesize("48x512", "q4_k");
  const auto worker = real("kernels");
  for (const std::string kernel :
       {"matmul-48x512", "attention-4x2x64", "rope-32x64", "rms_norm-4096", "softmax-4096"}) {
    const std::string type = kernel.starts_with("attention") ? "q8_0" : "q4_k";
    const Workload w =
        worker
            ->prepare(Cell({{"kernel", kernel}, {"type", type}, {"isa", "scalar"}, {"test", "n3@d9"}}), input)
            .workload;
    const Route route = worker->profile(0).at(0);
    EXPECT_THAT(kernel, testing::StartsWith(route.op));
    EXPECT_THAT(route.kernel, testing::EndsWith(".scalar"));
    EXPECT_TRUE(route.type == "f32" || route.type == type) << route.kernel;
    EXPECT_TRUE(route.op != "matmul" || w.flops == static_cast<double>(route.calls) * 2 * 48 * 512 * 3);
  }
}

RC_GTEST_PROP(TestName, ReadsWhatItWrites, (uint16_t tokens, uint16_t depth)) {
  const TestName test = TestName::parse(fmt::format("tg{} @ d{}", tokens + 1, depth)).value_or(TestName{});
  RC_ASSERT(test.tokens == tokens + 1U && test.depth == depth);
  RC_ASSERT(TestName::parse(test.text()).value_or(TestName{}).text() == test.text());
}

TEST(Choices, SuggestsTheNearestNameOnlyIfItIsNear) {
  const std::vector<std::string> choices{"q4_k", "q4_k_m", "origin/master"};
  EXPECT_THAT(unknown_name("type", "Q4_KM", choices), HasSubstr("did you mean \"q4_k"));
  EXPECT_THAT(unknown_name("revision", "master", choices), HasSubstr("did you mean \"origin/master\""));
  EXPECT_THAT(unknown_name("type", "banana", choices), testing::Not(HasSubstr("did you mean")));
}

}  // namespace
}  // namespace inferlab::lab
