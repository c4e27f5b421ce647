// Which cells get another round, and in what order.
#pragma once

#include "lab/measure/crew.h"
#include "lab/stats/judge.h"

namespace inferlab::lab {

// What the scheduler needs from outside. Tests supply fakes, so it has no clock or store of its own.
struct Bench {
  std::map<Cell, Input> inputs;
  uint64_t memory = UINT64_MAX;  // bytes that the workers may take
  std::vector<Host::Device> devices;
  std::function<Seconds()> clock;  // since measuring began
  Seconds budget = Seconds::max();
  std::string run;
  int64_t first_number = 0;
  std::function<void(const Round&)> keep;  // called as each round finishes
  std::function<void(const std::string& doing, std::optional<Seconds> left)> progress;
  uint64_t seed = 0;
};

class Scheduler {
 public:
  // New rounds are appended to `rounds`.
  Scheduler(Bench bench, std::vector<Round>& rounds);

  // Measures one build for a fixed number of rounds.
  void measure(const Contender& contender, std::span<const Cell> cells, size_t count);

  // Adds paired rounds to the chosen cells until the rule has settled them or the budget ends. Rounds that
  // were stored before count, and suspects get as long again. `all` is the whole matrix, among which the rule
  // shares its chance of error.
  void compare(const Contender& base, const Contender& head, std::span<const Cell> chosen,
               std::span<const Cell> all, const Question& question);

  // Profiles the chosen cells that have moved, in a few more rounds.
  void diagnose(const Contender& base, const Contender& head, std::span<const Cell> chosen,
                std::span<const Cell> all, const Question& question);

  // Whether the second cell is slower than the first, in paired rounds of one build.
  Decision contrast(const Contender& contender, const Cell& first, const Cell& second, const Rule& rule);

 private:
  struct Task {
    Cell cell;
    size_t rounds_left;  // at least; for the estimate of the time left
    Plan plan = {};
    bool suspect = false;
    bool restarts = false;
  };
  struct Record {
    size_t rounds = 0;
    size_t lost = 0;  // to page faults, or to a failure of the base
    bool runs = true;
    Seconds cost{};  // of its latest round
  };

  // One round for each task. Returns false when the budget has ended.
  bool sweep(std::span<const Contender> contenders, std::vector<Task> tasks);
  void take_round(Crew& crew, size_t arms, Task task);
  [[nodiscard]] std::vector<std::vector<Task>> into_crews(std::vector<Task> tasks);
  [[nodiscard]] std::vector<uint32_t> draw_links(std::span<const Contender> contenders);
  [[nodiscard]] bool worth_another(const Cell& cell);

  Bench bench_;
  std::vector<Round>* rounds_;
  std::mt19937_64 random_;
  std::map<Cell, Record> records_;  // of the current call
  int64_t number_;
};

}  // namespace inferlab::lab
