#include <bit>
#include <cmath>
#include <random>
#include <utility>

#include "ci/testing.h"
#include "lab/measure/check.h"
#include "lab/stats/judge.h"

namespace inferlab::lab {
namespace {

using testing::HasSubstr;

std::vector<double> normal_rounds(std::mt19937_64& random, double mean, double deviation,
                                  size_t n = kLastLook) {
  std::vector<double> rounds(n);
  for (double& x : rounds) x = std::normal_distribution(mean, deviation)(random);
  return rounds;
}

// From a table of Student's t: 5.841 for 3 degrees of freedom, at 99%.
TEST(Rule, GivesStudentsInterval) {
  const Estimate e = estimate(std::array{0.01, 0.03, 0.01, 0.03});
  EXPECT_NEAR(e.interval().second, std::expm1(0.02 + 5.841 * 0.01 / std::sqrt(3)), 1e-5);
}

TEST(Rule, CutsAtSevenTenthsOfTheThreshold) {
  const auto verdict = [](double slowdown, double error) {
    return look({std::log1p(slowdown), error, 7}, {0.05, 100});
  };
  EXPECT_EQ(verdict(0.034, 1e-5), Verdict::pass);
  EXPECT_EQ(verdict(0.036, 1e-5), Verdict::regressed);
  EXPECT_EQ(verdict(-0.04, 1e-5), Verdict::improved);
  EXPECT_EQ(verdict(0, 0.02), Verdict::inconclusive);
  EXPECT_EQ(verdict(0.1, 0.02), Verdict::inconclusive);
}

TEST(Rule, LooksOnlyAtPowersOfTwo) {
  EXPECT_EQ(decide(std::vector(3, 1.0), {0.05, 1}).verdict, Verdict::inconclusive);
  EXPECT_EQ(decide(std::vector(4, 1.0), {0.05, 1}).verdict, Verdict::regressed);
  EXPECT_FALSE(decide(std::vector(15, 1.0), {0.05, 1, 0, 16}).settled);
  EXPECT_EQ(decide(std::vector(20, 1.0), {0.05, 1, 0, 16}).estimate.freedom, 15);
  EXPECT_FALSE(decide(std::array{-0.02, 0.02, -0.02, 0.02, 0.0, 0.0, 0.0}, {0.05, 1}).settled);
  EXPECT_TRUE(decide(std::array{-0.02, 0.02, -0.02, 0.02, 0.0, 0.0, 0.0, 0.0}, {0.05, 1}).settled);
}

TEST(Rule, RarelyBlocksAnUnchangedMatrixAndCatchesFivePercent) {
  std::mt19937_64 random(1);
  int blocked = 0;
  int caught = 0;
  for (int pull_request = 0; pull_request < 300; ++pull_request) {
    bool any = false;
    for (int cell = 0; cell < 100; ++cell) {
      any |= decide(normal_rounds(random, 0, cell < 10 ? 0.04 : 0.012, 64), {0.05, 100}).verdict ==
             Verdict::regressed;
    }
    blocked += any ? 1 : 0;
    caught += decide(normal_rounds(random, std::log(1.05), 0.012), {0.05, 100}).verdict == Verdict::regressed
                  ? 1
                  : 0;
  }
  EXPECT_LE(blocked, 3);
  EXPECT_GE(caught, 294);
}

RC_GTEST_PROP(LogRatio, ChangesSignWithTheSidesAndFollowsAFactor, (uint64_t seed)) {
  std::mt19937_64 random(seed);
  const auto slices = [&] {
    std::vector<float> times(12);
    for (float& t : times) t = std::lognormal_distribution<float>()(random);
    return times;
  };
  const std::vector<float> a = slices();
  std::vector<float> b = slices();
  const std::array kinds{0, 0, 1};
  const double ratio = log_ratio(a, b, kinds);
  RC_ASSERT(std::abs(ratio + log_ratio(b, a, kinds)) < 1e-9);
  for (float& t : b) t *= 2;
  RC_ASSERT(std::abs(log_ratio(a, b, kinds) - ratio - std::log(2)) < 1e-9);
}

TEST(LogRatio, IgnoresAnOutlierButSeesAMinorityOfLayers) {
  const std::vector<float> base(5, 1);
  EXPECT_NEAR(log_ratio(base, std::array{1.0F, 1.0F, 9.0F, 1.0F, 1.0F}, std::array{0}), 0, 1e-9);
  EXPECT_NEAR(log_ratio(base, std::array{1.0F, 1.0F, 1.0F, 2.0F, 2.0F}, std::array{0, 0, 0, 1, 1}),
              std::log(1.4), 1e-9);
}

// For normal noise it should be sqrt(pi / 2n) deviations.
TEST(MedianError, MatchesTheoryAndSeesTwoModes) {
  std::mt19937_64 random(1);
  const std::vector<float> base(100, 1);
  std::vector<float> head(100);
  double mean = 0;
  for (int i = 0; i < 200; ++i) {
    for (float& t : head) t = std::lognormal_distribution<float>(0, 0.1F)(random);
    mean += median_error(base, head) / 200;
  }
  EXPECT_NEAR(mean, 0.01253, 0.001);
  for (size_t i = 0; i < head.size(); ++i) head[i] = i % 2 == 0 ? 1.5F : 0.5F;
  EXPECT_GT(median_error(base, head), 0.4);
}

class Judge : public testing::Test {
 protected:
  Judge() {
    question_.base = [](const Round&, const Arm& arm) { return arm.build == "base"; };
    question_.head = [](const Round&, const Arm& arm) { return arm.build == "head"; };
  }

  static Cell cell(size_t n) { return Cell(Settings{{"test", "tg" + std::to_string(n)}}); }
  static Arm arm(const std::string& build, float seconds, Status status = Status::ok, size_t n = 0) {
    return {build, cell(n), status, "why", {1, "model", 1, "t/s", 0, 0, {0}}, {}, {seconds}, {}};
  }

  CellResult after_four(const Arm& base, const Arm& head, bool paired = true) {
    std::vector<Round> rounds;
    for (int64_t i = 0; i < 4; ++i) {
      if (paired) rounds.push_back({"run", i, {base, head}});
      if (!paired) rounds.insert(rounds.end(), {{"old", i, {base}}, {"new", i, {head}}});
    }
    return judge(rounds, std::array{cell(0)}, question_).cells.at(0);
  }

  Comparison twelve_cells(const std::function<float(size_t)>& head_seconds) {
    std::vector<Round> rounds;
    std::vector<Cell> cells;
    for (size_t n = 0; n < 12; ++n) {
      cells.push_back(cell(n));
      for (int64_t i = 0; i < 4; ++i) {
        rounds.push_back(
            {"run", i, {arm("base", 1, Status::ok, n), arm("head", head_seconds(n), Status::ok, n)}});
      }
    }
    return judge(rounds, cells, question_);
  }

  Question question_;
};

// The whole of it: every cell, the check for stalls and the pool, with rounds for as long as they are asked
// for. The noise has heavy tails; a tenth of the cells have two modes; and each link moves all cells
// together.
TEST_F(Judge, BlocksAtMostOneInAHundredUnchangedPullRequests) {
  constexpr int kPullRequests = 300;
  std::mt19937_64 random(1);
  std::vector<Cell> cells(100);
  for (size_t n = 0; n < cells.size(); ++n) cells[n] = cell(n);
  std::map<Verdict, int> verdicts;
  for (int pull_request = 0; pull_request < kPullRequests; ++pull_request) {
    std::vector<Round> rounds;
    std::vector<bool> open(cells.size(), true);
    Verdict verdict = Verdict::inconclusive;
    for (int64_t number = 0; std::cmp_less(number, kLastLook) && verdict == Verdict::inconclusive;) {
      const double layout = std::normal_distribution(0.0, 0.005)(random);
      for (size_t n = 0; n < cells.size(); ++n) {
        if (!open[n]) continue;
        const double mode =
            n >= 10 ? 0 : 0.05 * (static_cast<double>(random() % 2) - static_cast<double>(random() % 2));
        const double noise = layout + mode + 0.008 * std::student_t_distribution(4.0)(random);
        rounds.push_back({"run",
                          number,
                          {arm("base", 1, Status::ok, n),
                           arm("head", static_cast<float>(std::exp(noise)), Status::ok, n)}});
      }
      ++number;
      if (number < 4 || !std::has_single_bit(static_cast<uint64_t>(number))) continue;
      const Comparison so_far = judge(rounds, cells, question_);
      verdict = so_far.worst();
      const bool pooling = so_far.pooled && !so_far.pooled->settled;
      for (size_t n = 0; n < cells.size(); ++n) open[n] = pooling || !so_far.cells[n].settled;
    }
    ++verdicts[verdict];
  }
  EXPECT_LE(verdicts[Verdict::regressed], kPullRequests / 100);
  EXPECT_LE(verdicts[Verdict::inconclusive], kPullRequests / 100);
  for (const auto& [verdict, count] : verdicts) RecordProperty(std::string(name(verdict)), count);
}

TEST_F(Judge, TellsBrokenFromMissingFromNew) {
  using enum Status;
  const auto verdict = [&](Status base, Status head) {
    return after_four(arm("base", 1, base), arm("head", 1, head)).verdict;
  };
  EXPECT_EQ(verdict(ok, ok), Verdict::pass);
  EXPECT_EQ(verdict(ok, failed), Verdict::failed);
  EXPECT_EQ(verdict(ok, hung), Verdict::hung);
  EXPECT_EQ(verdict(ok, unsupported), Verdict::missing);
  EXPECT_EQ(verdict(unsupported, unsupported), Verdict::unsupported);
  EXPECT_EQ(verdict(unsupported, ok), Verdict::added);
  EXPECT_EQ(verdict(failed, ok), Verdict::added);
  EXPECT_EQ(verdict(failed, failed), Verdict::inconclusive);
  EXPECT_EQ(verdict(ok, discarded), Verdict::inconclusive);
  EXPECT_EQ(verdict(discarded, ok), Verdict::inconclusive);
}

TEST_F(Judge, NeverPassesADifferentWorkload) {
  for (int change = 0; change < 3; ++change) {
    Arm head = arm("head", 0.5);
    if (change == 0) head.workload.inputs = "another model";
    if (change == 1) head.workload.version = 2;
    if (change == 2) head.workload.work = 2;
    for (const bool paired : {true, false}) {
      EXPECT_EQ(after_four(arm("base", 1), head, paired).verdict, Verdict::inconclusive);
    }
  }
}

TEST_F(Judge, HoldsTheOutputsErrorAgainstTheBases) {
  const auto verdict = [&](double base_error, std::optional<double> head_error) {
    Arm base = arm("base", 1);
    Arm head = arm("head", 0.5);
    base.metrics[kDivergence] = base_error;
    if (head_error) head.metrics[kDivergence] = *head_error;
    return after_four(base, head).verdict;
  };
  EXPECT_EQ(verdict(1e-4, 1.5e-4), Verdict::improved);
  EXPECT_EQ(verdict(0, 1e-9), Verdict::improved);
  EXPECT_EQ(verdict(1e-4, 5e-4), Verdict::wrong);
  EXPECT_EQ(verdict(2, 1e-4), Verdict::added);
  EXPECT_EQ(verdict(2, 2), Verdict::inconclusive);
  EXPECT_EQ(verdict(1e-4, {}), Verdict::inconclusive);
}

TEST(OutputError, IsKlDivergenceOrRelativeSquaredError) {
  const std::array want{0.0F, 0.0F, 3.0F, 4.0F};
  EXPECT_NEAR(output_error(std::array{std::log(3.0F), 0.0F, 13.0F, 14.0F}, want, 2), std::log(4.0 / 3) / 4,
              1e-7);
  EXPECT_NEAR(output_error(std::array{1.0F, 0.0F, 3.0F, 4.0F}, want, 0), 1.0 / 25, 1e-9);
  EXPECT_GT(output_error(std::array{NAN, 0.0F, 3.0F, 4.0F}, want, 2), 1e20);
  EXPECT_GT(output_error(std::array{0.0F}, want, 0), 1e20);
}

TEST(OutputError, OfRoutedLogitsForgivesOneRowButNotAll) {
  constexpr size_t kRows = 48;
  const std::vector<float> want(2 * kRows, 0);
  const auto error = [&](float first, float others, bool routed) {
    std::vector<float> got = want;
    for (size_t row = 0; row < kRows; ++row) got[2 * row] = row == 0 ? first : others;
    return output_error(got, want, 2, routed);
  };
  const double usual = error(0.01F, 0.01F, false);
  EXPECT_NEAR(error(0.01F, 0.01F, true), usual, 1e-9);
  EXPECT_GT(error(1, 0.01F, false), 100 * usual);
  EXPECT_LT(error(1, 0.01F, true), 1.5 * usual);
  EXPECT_GT(error(0.02F, 0.02F, true), 3 * usual);
  EXPECT_GT(error(100, 0.01F, true), kHopelessDivergence);
  EXPECT_GT(error(NAN, 0.01F, true), 1e20);
}

TEST_F(Judge, GatesOtherMetricsAboveTheirFloorsAndTheThreshold) {
  const auto excess = [&](const char* key, double before, double after) {
    Arm base = arm("base", 1);
    Arm head = arm("head", 1);
    base.metrics[key] = before;
    head.metrics[key] = after;
    const CellResult result = after_four(base, head);
    EXPECT_EQ(result.verdict, result.excesses.empty() ? Verdict::pass : Verdict::regressed);
    return result.excesses.empty() ? "" : result.excesses.front().name;
  };
  EXPECT_EQ(excess(kPeakMemory, 1e8, 1.2e8), "peak memory");
  EXPECT_EQ(excess(kPeakMemory, 1e7, 2e7), "");
  EXPECT_EQ(excess(kPeakMemory, 1e9, 1.02e9), "");
  EXPECT_EQ(excess(kMemoryGrowth, 0, 65536), "memory growth");
  EXPECT_EQ(excess(kAllocations, 0, 7), "");
  EXPECT_EQ(excess(kAllocations, 1000, 1500), "");
  EXPECT_EQ(excess(kAllocations, 0, 9), "allocations");
  EXPECT_EQ(excess(kUntimed, 0.001, 0.01), "");
  EXPECT_EQ(excess(kUntimed, 0.001, 0.1), "time outside the timer");
}

TEST_F(Judge, SeesStallsThatTheMedianHides) {
  const auto excesses = [&](float stall, bool moving) {
    std::vector<Round> rounds;
    for (int64_t i = 0; i < 4; ++i) {
      Arm base = arm("base", 1);
      base.workload.kinds.assign(40, 0);
      base.slices.assign(40, 1);
      Arm head = base;
      head.build = "head";
      head.slices[moving ? i : 7] += stall;
      rounds.push_back({"run", i, {base, head}});
    }
    return judge(rounds, std::array{cell(0)}, question_).cells.at(0).excesses;
  };
  EXPECT_EQ(excesses(8, true).at(0).name, "time with stalls");
  EXPECT_THAT(excesses(3.5, false).at(0).name, HasSubstr("fixed position"));
  EXPECT_TRUE(excesses(3.5, true).empty());
}

TEST_F(Judge, UsesACellsOwnThresholdAndFloor) {
  Arm base = arm("base", 1);
  Arm head = arm("head", 1.1F);
  question_.own_threshold = [](const Cell&) { return 0.2; };
  EXPECT_EQ(after_four(base, head).verdict, Verdict::pass);
  question_.own_threshold = nullptr;
  for (const auto& [floor, verdict] : {std::pair{0.11, Verdict::pass}, {0.09, Verdict::regressed}}) {
    base.workload.floor = head.workload.floor = floor;
    EXPECT_EQ(after_four(base, head).verdict, verdict);
  }
}

TEST_F(Judge, HoldsUnpairedResultsAgainstTheHostsSpread) {
  const auto result = [&](float head) { return after_four(arm("base", 1), arm("head", head), false); };
  EXPECT_EQ(result(1).verdict, Verdict::inconclusive);
  EXPECT_EQ(result(1.1F).verdict, Verdict::inconclusive);
  EXPECT_EQ(result(2).verdict, Verdict::regressed);
  EXPECT_THAT(result(2).note, HasSubstr("unpaired"));
  question_.repeats = [](const Cell&) { return Repeats{{1, 1.002, 0.998, 1.001, 1}, {3, 3.003}}; };
  EXPECT_EQ(result(1).verdict, Verdict::pass);
  EXPECT_EQ(result(1.1F).verdict, Verdict::regressed);
  Arm fewer_threads = arm("base", 1.5);
  fewer_threads.settings["threads"] = "1";
  EXPECT_EQ(after_four(fewer_threads, arm("head", 1), false).verdict, Verdict::inconclusive);
  question_.same_binary = true;
  EXPECT_EQ(result(2).verdict, Verdict::pass);
}

TEST_F(Judge, PoolsASmallLossEverywhereButNotOneLargeLoss) {
  const Comparison everywhere = twelve_cells([](size_t) { return 1.016F; });
  EXPECT_EQ(everywhere.cells.at(0).verdict, Verdict::pass);
  EXPECT_EQ(everywhere.pooled.value_or(Decision{}).verdict, Verdict::regressed);
  EXPECT_EQ(twelve_cells([](size_t n) { return n == 0 ? 2.0F : 1.0F; }).pooled.value_or(Decision{}).verdict,
            Verdict::pass);
}

}  // namespace
}  // namespace inferlab::lab
