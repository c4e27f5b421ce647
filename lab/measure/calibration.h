// What this host can resolve: gates of one build against itself, some with a slowdown planted in one cell.
#pragma once

#include "lab/measure/schedule.h"

namespace inferlab::lab {

struct Trial {
  Verdict verdict;
  Seconds time;
  std::vector<std::string> cells;  // that had the verdict
};

struct Series {
  double planted;  // 0: nothing
  double threshold;
  std::vector<Trial> trials = {};

  [[nodiscard]] size_t blocked() const;
  [[nodiscard]] size_t inconclusive() const;
  [[nodiscard]] double median_seconds() const;
  [[nodiscard]] double longest_seconds() const;
};

struct Calibration {
  Host host;
  std::string build;
  size_t cells;
  bool relinked;
  std::vector<Series> series;
};

// Gates the whole matrix. With a plant, it gates one cell that is drawn at random, at a threshold of the
// plant's size and with that cell's share of the matrix's chance of error.
Trial run_trial(Bench bench, const Contender& build, std::span<const Cell> cells, Question question,
                double planted);

}  // namespace inferlab::lab
