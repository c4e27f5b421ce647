// The sequential rule. Everything is in logarithms of head time over base time. docs/statistics.md explains
// it.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "lab/stats/verdict.h"
#include "results-schema/median.h"

namespace inferlab::lab {

constexpr size_t kFirstLook = 4;
constexpr size_t kLastLook = 256;

struct Estimate {
  double mean = 0;
  double error = 0;    // the standard error of the mean
  double freedom = 0;  // its degrees of freedom; 0 when there is no spread to go by

  [[nodiscard]] double slowdown() const;
  [[nodiscard]] std::pair<double, double> interval() const;  // 99%, as slowdowns; needs some freedom
};

struct Rule {
  double threshold;                  // as a slowdown
  size_t cells;                      // among which the chance of a false block is shared
  double bias = 0;                   // the deviation of an error that is the same in every round
  size_t least_rounds = kFirstLook;  // no earlier look settles a cell
};

struct Decision {
  Verdict verdict;
  Estimate estimate;
  bool settled;  // more rounds would not change it
};

// The change that lies between passing and blocking.
double cut(const Rule& rule);
// The threshold whose cut is this slowdown.
double threshold_that_cuts_at(double slowdown);
Estimate estimate(std::span<const double> rounds);

// One look: pass, regressed, improved or inconclusive.
Verdict look(const Estimate& estimate, const Rule& rule);

// Looks after 4, 8, ... 256 rounds, and keeps the first decision.
Decision decide(std::span<const double> rounds, const Rule& rule);

// One round's observation. Within each kind of slice it takes the median over adjacent slices, and it weighs
// the kinds by their time: a plain median would miss a change in the minority of a model's layers.
double log_ratio(std::span<const float> base, std::span<const float> head, std::span<const int> kinds);

// The standard error of the median log ratio of adjacent slices, whatever their distribution.
double median_error(std::span<const float> base, std::span<const float> head);

}  // namespace inferlab::lab
