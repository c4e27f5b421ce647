// The scheduler and the crew, on fake workers and a fake clock.
#include "lab/measure/schedule.h"

#include "ci/testing.h"
#include "lab/measure/calibration.h"
#include "lab/stats/phases.h"

namespace inferlab::lab {
namespace {

struct World {
  // A slice's time from the build, the test, and a number that differs from one process to the next.
  std::function<double(const std::string&, const std::string&, int)> seconds = [](auto&&...) { return 0.01; };
  std::function<int64_t()> faults = [] { return 0; };
  std::function<double(size_t)> memory = [](size_t /*slices*/) { return 0; };
  bool pausable = false;
  double now = 0;
  int started = 0;
  int alive = 0;
  int most_alive = 0;
  int room = INT_MAX;  // for workers on the device
  std::string order;   // the first letter of the build, for each timed slice
};

class FakeWorker final : public Worker {
 public:
  FakeWorker(World& world, std::string build)
      : world_(&world), build_(std::move(build)), process_(world.started++) {
    world.most_alive = std::max(world.most_alive, ++world.alive);
  }
  ~FakeWorker() override { --world_->alive; }

  Listing list() override { return {}; }
  Prepared prepare(const Cell& cell, const Input& input) override {
    if (world_->alive > world_->room) throw WorkerFailure(Status::failed, "out of device memory", true);
    test_ = cell["test"];
    slices_ = 0;
    return {{1, input.hash, 5, "t/s", 0, 0, {0, 0, 0, 0, 1}}, {}, 0.5, {{"load", 0.375}}};
  }
  std::optional<Slice> slice(size_t /*index*/, Seconds turn) override {
    if (left_ <= 0) left_ = time_ = world_->seconds(build_, test_, process_);
    const double ran = world_->pausable ? std::min(left_, turn.count()) : left_;
    world_->now += ran;
    world_->order += build_.front();
    left_ -= ran;
    if (left_ > 0) return std::nullopt;
    ++slices_;
    return Slice{time_, 0.001};
  }
  Metrics count(size_t slices) override { return {{"cycles", 7.0 * static_cast<double>(slices)}}; }
  Metrics limits() override { return {{"compute", 0.01}, {"bandwidth", 0.04}}; }
  std::vector<Route> profile(size_t index) override {
    return {{"matmul", "f32", 1, 1, 1, index == 4 ? "last" : "most", "", 1, 0.5}};
  }
  std::optional<Output> output(const Cell& /*cell*/, const Input& /*input*/,
                               const std::filesystem::path& /*file*/) override {
    return {};
  }
  Usage usage() override { return {world_->faults(), world_->memory(slices_)}; }

 private:
  World* world_;
  std::string build_;
  std::string test_;
  int process_;
  size_t slices_ = 0;
  double time_ = 0;
  double left_ = 0;
};

class Schedule : public testing::Test {
 protected:
  Schedule() {
    for (const char* test : {"a", "b", "c"}) {
      bench_.inputs[cells_.emplace_back(Settings{{"test", test}})] = {"", "model", 1 << 30};
    }
    bench_.clock = [this] { return Seconds(world_.now); };
    bench_.keep = [this](const Round&) { ++kept_; };
    bench_.progress = [](auto&&...) {};
    question_.base = [](const Round&, const Arm& arm) { return arm.build == "base"; };
    question_.head = [](const Round&, const Arm& arm) { return arm.build == "head"; };
  }

  Contender contender(const std::string& build) {
    return {build,
            [this, build](const Cell&, uint32_t) { return std::make_unique<FakeWorker>(world_, build); }, "",
            true};
  }

  // "VERDICT/ROUNDS" for each cell.
  std::string compare() {
    bench_.run += "+";
    Scheduler(bench_, rounds_).compare(contender("base"), contender("head"), cells_, cells_, question_);
    std::string outcome;
    for (const CellResult& r : judge(rounds_, cells_, question_).cells) {
      outcome += std::string(name(r.verdict.value_or(Verdict::unsupported))) + "/" +
                 std::to_string(r.head ? r.head->rounds : 0) + " ";
    }
    return outcome;
  }

  World world_;
  Bench bench_;
  Question question_;
  std::vector<Cell> cells_;
  std::vector<Round> rounds_;
  size_t kept_ = 0;
};

TEST_F(Schedule, InterleavesWholePassesInFreshProcesses) {
  EXPECT_EQ(compare(), "pass/4 pass/4 pass/4 ");
  EXPECT_EQ(kept_, 12);
  EXPECT_EQ(world_.started, 8);
  EXPECT_EQ(world_.alive, 0);
  const Arm& arm = rounds_.front().arms.at(1);
  EXPECT_EQ(arm.slices.size(), 15);
  EXPECT_EQ(arm.routes.at(1).calls, 4);
  std::set<std::string> quads;
  for (size_t at = 0; at + 4 <= 30; at += 4) quads.insert(world_.order.substr(at, 4));
  EXPECT_THAT(quads, testing::ElementsAre("bhhb", "hbbh"));
}

TEST_F(Schedule, DrawsALinkForEachSideAndRoundNumber) {
  compare();
  std::set<uint32_t> seeds;
  for (const Round& round : rounds_) seeds.insert({round.arms[0].link_seed, round.arms[1].link_seed});
  EXPECT_EQ(seeds.size(), 8);
  EXPECT_FALSE(seeds.contains(0));
}

TEST_F(Schedule, LongSlicesTakeShortTurns) {
  world_.pausable = true;
  world_.seconds = [](auto&&...) { return 0.042; };
  EXPECT_EQ(compare(), "pass/4 pass/4 pass/4 ");
  EXPECT_THAT(world_.order.substr(0, 24), testing::MatchesRegex("(bh){6}(hb){6}|(hb){6}(bh){6}"));
}

TEST_F(Schedule, NoisySlicesMakeALongerRound) {
  world_.seconds = [random = std::mt19937_64(1)](const std::string&, const std::string& test, int) mutable {
    return 0.005 * (test == "b" ? std::lognormal_distribution(0.0, 0.1)(random) : 1);
  };
  compare();
  std::map<std::string, size_t> slices;
  for (const Round& round : rounds_)
    slices[round.arms[0].cell["test"]] =
        std::max(slices[round.arms[0].cell["test"]], round.arms[0].slices.size());
  EXPECT_EQ(slices["a"], 15);
  EXPECT_GT(slices["b"], 60);
}

TEST_F(Schedule, PhasesAddUpAndACellShowsItsNearestLimit) {
  Scheduler(bench_, rounds_).measure(contender("head"), cells_, 2);
  const Measured m = judge(rounds_, cells_, question_).cells.at(0).head.value_or(Measured{});
  const auto near = [](const char* name, double value) {
    return testing::Pair(name, testing::DoubleNear(value, 1e-6));
  };
  EXPECT_THAT(phases(m.metrics), testing::ElementsAre(near("between slices", 0.015), near("load", 0.375),
                                                      near("timed", 0.15), near("unexplained", 0.125)));
  EXPECT_THAT(m.nearest_limit(), testing::Optional(near("bandwidth", 0.8)));
}

TEST_F(Schedule, DiagnosesOnlyWhatMovedAndOnlyOnce) {
  world_.seconds = [](const std::string& build, const std::string& test, int) {
    return 0.01 * (build == "base" || test == "a" ? 1 : test == "b" ? 1.1 : 2);
  };
  compare();
  for (int i = 0; i < 2; ++i) {
    Scheduler(bench_, rounds_).diagnose(contender("base"), contender("head"), cells_, cells_, question_);
  }
  EXPECT_EQ(compare(), "pass/4 regressed/8 regressed/5 ");
  EXPECT_EQ(rounds_.back().arms.at(0).metrics.at("counter.cycles"), 7);
}

TEST_F(Schedule, ATrialPlantsItsSlowdownInOneCellAndStoresNothing) {
  const Trial unchanged = run_trial(bench_, contender("any"), cells_, {}, 0);
  EXPECT_EQ(unchanged.verdict, Verdict::pass);
  const Trial planted = run_trial(bench_, contender("any"), cells_, {}, 0.01);
  EXPECT_EQ(planted.verdict, Verdict::regressed);
  EXPECT_EQ(planted.cells.size(), 1);
  EXPECT_NEAR(planted.time.count(), unchanged.time.count() / 3, 1e-6);
  EXPECT_EQ(kept_, 0);
}

TEST_F(Schedule, SpendsRoundsOnlyOnUndecidedCells) {
  world_.seconds = [](const std::string& build, const std::string& test, int process) {
    const double noise = test == "b" && build == "head" ? (process / 2 % 2 == 0 ? 1.02 : 0.98) : 1;
    return 0.01 * noise * (test == "c" && build == "head" ? 1.2 : 1);
  };
  EXPECT_EQ(compare(), "pass/4 pass/8 regressed/4 ");
}

TEST_F(Schedule, AddsToStoredEvidenceUnlessTheModelChanged) {
  bench_.budget = Seconds(1.7);
  EXPECT_EQ(compare(), "inconclusive/2 inconclusive/2 inconclusive/2 ");
  bench_.budget = Seconds::max();
  EXPECT_EQ(compare(), "pass/4 pass/4 pass/4 ");
  compare();
  EXPECT_EQ(kept_, 12);
  bench_.inputs[cells_[0]].hash = "another model";
  EXPECT_EQ(compare(), "pass/4 pass/4 pass/4 ");
  EXPECT_EQ(kept_, 16);
}

TEST_F(Schedule, OnlySuspectsGoOnAfterTheBudget) {
  world_.seconds = [](const std::string& build, const std::string& test, int) {
    return build == "head" && test == "c" ? 0.0101 * 1.2 : 0.0101;
  };
  bench_.budget = Seconds(1.75);
  EXPECT_EQ(compare(), "inconclusive/2 inconclusive/2 regressed/4 ");
}

TEST_F(Schedule, OneRoundServesForTheSameBinary) {
  question_.same_binary = true;
  EXPECT_EQ(compare(), "pass/1 pass/1 pass/1 ");
}

TEST_F(Schedule, ACrashEndsOneCellAndStandsUntilAFreshStart) {
  world_.seconds = [](const std::string& build, const std::string& test, int process) {
    if (build == "head" && test == "b" && process > 3) throw WorkerFailure(Status::failed, "crash");
    return 0.01;
  };
  EXPECT_EQ(compare(), "pass/4 failed/0 pass/4 ");
  world_.seconds = [](auto&&...) { return 0.01; };
  EXPECT_EQ(compare(), "pass/4 failed/0 pass/4 ");
  const std::vector<Round> old = std::exchange(rounds_, {});
  compare();
  rounds_.insert(rounds_.begin(), old.begin(), old.end());
  EXPECT_EQ(compare(), "pass/4 pass/4 pass/4 ");
}

TEST_F(Schedule, ABaseThatCrashesOnceDoesNotLetTheHeadThrough) {
  for (const int unlucky : {0, 50}) {
    rounds_.clear();
    world_.seconds = [unlucky, slices = 0](const std::string& build, const std::string& test, int) mutable {
      const bool crash = build == "base" && (test == "c" || (test == "b" && slices++ == unlucky));
      if (crash) throw WorkerFailure(Status::failed, "killed");
      return build == "head" && test == "b" ? 0.02 : 0.01;
    };
    EXPECT_THAT(compare(), testing::MatchesRegex("pass/4 regressed/[45] new/2 "));
  }
}

TEST_F(Schedule, TellsALeakFromAPageTouchedOnce) {
  world_.memory = [](size_t slices) { return 100.0 * static_cast<double>(slices) + (slices > 2 ? 2e6 : 0); };
  compare();
  EXPECT_EQ(rounds_.front().arms.at(1).metrics.at(kMemoryGrowth), 100);
}

TEST_F(Schedule, TakesADiscardedRoundAgainUnderItsNumber) {
  world_.faults = [n = 0]() mutable { return ++n > 3 ? 1 : 0; };
  EXPECT_EQ(compare(), "pass/4 pass/4 pass/4 ");
  EXPECT_EQ(kept_, 13);
  EXPECT_EQ(rounds_.back().number, 3);
}

TEST_F(Schedule, GivesUpOnRoundsThatKeepPaging) {
  world_.faults = [n = 0]() mutable { return ++n; };
  EXPECT_EQ(compare(), "inconclusive/0 inconclusive/0 inconclusive/0 ");
  EXPECT_EQ(kept_, 12);
}

TEST_F(Schedule, AlternatesWholeProcessesWhenTwoDoNotFit) {
  bench_.memory = uint64_t{2} << 30;
  EXPECT_EQ(compare(), "pass/4 pass/4 pass/4 ");
  EXPECT_EQ(world_.most_alive, 1);
}

TEST_F(Schedule, AlternatesWholeProcessesWhenADeviceIsTooSmall) {
  bench_.devices = {{"cpu", "card", "", false, int64_t{2} << 30, ""}};
  EXPECT_EQ(compare(), "pass/4 pass/4 pass/4 ");
  EXPECT_EQ(world_.most_alive, 1);
}

TEST_F(Schedule, AlternatesWholeProcessesOnceADeviceRunsOutOfMemory) {
  world_.room = 1;
  EXPECT_EQ(compare(), "pass/4 pass/4 pass/4 ");
  for (const Round& round : rounds_) EXPECT_TRUE(round.arms.at(1).metrics.contains("alone"));
}

}  // namespace
}  // namespace inferlab::lab
