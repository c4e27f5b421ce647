#include "lab/stats/rule.h"

#include <boost/math/distributions/students_t.hpp>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

namespace inferlab::lab {
namespace {

constexpr double kFalseBlocks = 0.01;   // per comparison
constexpr double kFalseClears = 0.005;  // per cell and look
constexpr double kLooks = 7;
constexpr double kCut = 0.7;   // of the threshold: between passing and blocking
constexpr double kNull = 0.4;  // of the threshold: what a block must be shown to exceed
constexpr double kBiasDeviations = 2.58;

double upper_quantile(double tail, double freedom) {
  return quantile(complement(boost::math::students_t(freedom), tail));
}

}  // namespace

double cut(const Rule& rule) {
  return std::max(kCut * std::log1p(rule.threshold), kBiasDeviations * rule.bias);
}
double threshold_that_cuts_at(double slowdown) { return std::expm1(std::log1p(slowdown) / kCut); }

double Estimate::slowdown() const { return std::expm1(mean); }

std::pair<double, double> Estimate::interval() const {
  const double margin = upper_quantile(kFalseClears, freedom) * error;
  return {std::expm1(mean - margin), std::expm1(mean + margin)};
}

Estimate estimate(std::span<const double> rounds) {
  if (rounds.empty()) return {};
  const auto n = static_cast<double>(rounds.size());
  const double mean = std::accumulate(rounds.begin(), rounds.end(), 0.0) / n;
  double squares = 0;
  for (const double x : rounds) squares += (x - mean) * (x - mean);
  return {mean, n > 1 ? std::sqrt(squares / (n - 1) / n) : 0, n - 1};
}

Verdict look(const Estimate& e, const Rule& rule) {
  if (e.freedom <= 0) return Verdict::inconclusive;
  const double threshold = std::log1p(rule.threshold);
  const double strict = upper_quantile(kFalseBlocks / (kLooks * static_cast<double>(rule.cells)), e.freedom);
  if (std::abs(e.mean) >= cut(rule) && std::abs(e.mean) - strict * e.error > kNull * threshold) {
    return e.mean > 0 ? Verdict::regressed : Verdict::improved;
  }
  return e.mean < cut(rule) && e.interval().second < rule.threshold ? Verdict::pass : Verdict::inconclusive;
}

Decision decide(std::span<const double> rounds, const Rule& rule) {
  // A gain clears long before it is proved. It gets this many rounds to earn the better verdict.
  constexpr size_t kRoundsForAGain = 16;
  Verdict so_far = Verdict::inconclusive;
  for (size_t n = kFirstLook; n <= std::min(rounds.size(), kLastLook); n *= 2) {
    const Estimate e = estimate(rounds.first(n));
    const Verdict verdict = look(e, rule);
    if (verdict != Verdict::inconclusive) so_far = verdict;
    const bool promising = so_far == Verdict::pass && e.mean <= -cut(rule) && n < kRoundsForAGain;
    if (so_far != Verdict::inconclusive && !promising && n >= rule.least_rounds) return {so_far, e, true};
  }
  return {so_far, estimate(rounds), rounds.size() >= kLastLook};
}

double log_ratio(std::span<const float> base, std::span<const float> head, std::span<const int> kinds) {
  struct Kind {
    std::vector<double> times, ratios;
  };
  std::map<int, Kind> by_kind;
  for (size_t i = 0; i < std::min(base.size(), head.size()); ++i) {
    Kind& kind = by_kind[kinds[i % kinds.size()]];
    kind.times.push_back(std::sqrt(static_cast<double>(base[i]) * head[i]));
    kind.ratios.push_back(std::log(static_cast<double>(head[i]) / base[i]));
  }
  // Both totals are rebuilt from the geometric middle, so swapping the sides only changes the sign.
  double base_total = 0;
  double head_total = 0;
  for (const auto& [number, kind] : by_kind) {
    const double middle = median(kind.times) * static_cast<double>(kind.times.size());
    const double half_ratio = std::exp(median(kind.ratios) / 2);
    base_total += middle / half_ratio;
    head_total += middle * half_ratio;
  }
  return std::log(head_total / base_total);
}

// The median's rank has a standard deviation of half the root of the count.
double median_error(std::span<const float> base, std::span<const float> head) {
  std::vector<double> ratios(std::min(base.size(), head.size()));
  for (size_t i = 0; i < ratios.size(); ++i) ratios[i] = std::log(static_cast<double>(head[i]) / base[i]);
  if (ratios.size() < 4) return HUGE_VAL;
  std::ranges::sort(ratios);
  const auto n = static_cast<double>(ratios.size());
  const auto outside = static_cast<size_t>((n - 1) / 2 - std::sqrt(n) / 2);
  const double ranks = n - 1 - 2 * static_cast<double>(outside);
  return (ratios[ratios.size() - 1 - outside] - ratios[outside]) / ranks * std::sqrt(n) / 2;
}

}  // namespace inferlab::lab
