#include "lab/measure/schedule.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace inferlab::lab {
namespace {

constexpr size_t kMostLost = 4;
// Of the threshold: an error per round with which four rounds usually clear a cell.
constexpr double kPrecision = 0.2;

// Packed weights are private to each process.
bool fits(const Cell& cell, size_t workers, const Bench& bench) {
  constexpr uint64_t kOverhead = 150 << 20;
  uint64_t memory = bench.memory;
  for (const Host::Device& device : bench.devices) {
    if (device.backend == cell["backend"])
      memory = std::min<uint64_t>(device.bytes, device.is_cpu ? memory : UINT64_MAX);
  }
  const uint64_t bytes = bench.inputs.at(cell).bytes;
  return workers * (bytes + bytes / 7 + kOverhead) <= memory;
}

size_t until_next_look(size_t rounds) { return std::max(kFirstLook, std::bit_ceil(rounds + 1)) - rounds; }

}  // namespace

Scheduler::Scheduler(Bench bench, std::vector<Round>& rounds)
    : bench_(std::move(bench)), rounds_(&rounds), random_(bench_.seed), number_(bench_.first_number) {}

bool Scheduler::worth_another(const Cell& cell) {
  const Record& record = records_[cell];
  return record.runs && record.lost < kMostLost + record.rounds / 8 &&
         record.rounds - record.lost < kLastLook;
}

std::vector<uint32_t> Scheduler::draw_links(std::span<const Contender> contenders) {
  std::vector<uint32_t> seeds(contenders.size());
  std::ranges::transform(contenders, seeds.begin(), [&](const Contender& contender) {
    return contender.relinks && contenders.size() > 1 ? std::uniform_int_distribution<uint32_t>(1)(random_)
                                                      : 0;
  });
  return seeds;
}

// In random order, but with suspects first, so that they get what is left of a budget.
std::vector<std::vector<Scheduler::Task>> Scheduler::into_crews(std::vector<Task> tasks) {
  std::ranges::shuffle(tasks, random_);
  std::ranges::stable_partition(tasks, &Task::suspect);
  std::vector<std::vector<Task>> crews;
  std::map<Cell, size_t> crew_of;
  for (Task& task : tasks) {
    Cell shared = task.cell;
    shared.set("test", "");
    const auto [entry, added] = crew_of.emplace(shared, crews.size());
    if (added) crews.emplace_back();
    crews[entry->second].push_back(std::move(task));
  }
  return crews;
}

// A discarded round is taken again at once. The pool could not use this round of any cell without it.
void Scheduler::take_round(Crew& crew, size_t arms, Task task) {
  Record& record = records_[task.cell];
  const std::vector assignments(arms, Assignment{task.cell, bench_.inputs.at(task.cell)});
  for (Status worst = Status::discarded; worst == Status::discarded && worth_another(task.cell);) {
    const Round& round = rounds_->emplace_back(Round{
        bench_.run, number_, crew.measure(assignments, task.plan), std::exchange(task.restarts, false)});
    bench_.keep(round);
    worst = std::ranges::max(round.arms, {}, &Arm::status).status;
    ++record.rounds;
    record.lost += worst != Status::ok ? 1 : 0;
    record.runs = round.arms.back().status <= Status::discarded;
  }
}

bool Scheduler::sweep(std::span<const Contender> contenders, std::vector<Task> tasks) {
  // Cells that have not run yet are taken to cost what the others did.
  Seconds known_left{};
  Seconds spent{};
  double unknown_left = 0;
  for (const Task& task : tasks) {
    const Record& record = records_[task.cell];
    known_left += record.cost * task.rounds_left;
    unknown_left += record.rounds == 0 ? static_cast<double>(task.rounds_left) : 0;
  }
  const size_t total = tasks.size();
  size_t done = 0;
  const std::vector<uint32_t> links = draw_links(contenders);
  for (const std::vector<Task>& group : into_crews(std::move(tasks))) {
    Crew crew(contenders, links, fits(group.front().cell, contenders.size(), bench_), random_);
    for (const Task& task : group) {
      const Seconds start = bench_.clock();
      if (start >= bench_.budget) return false;
      Record& record = records_[task.cell];
      std::optional<Seconds> left;
      if (done > 0 || unknown_left == 0) {
        left = std::min(known_left + spent * unknown_left / std::max<size_t>(done, 1), bench_.budget - start);
      }
      bench_.progress(
          fmt::format("round {}, cell {} of {}: {}", record.rounds + 1, done + 1, total, task.cell.id()),
          left);

      known_left -= record.cost * task.rounds_left;
      unknown_left -= record.rounds == 0 ? static_cast<double>(task.rounds_left) : 0;
      take_round(crew, contenders.size(), task);
      record.cost = bench_.clock() - start;
      known_left += record.cost * (record.runs ? task.rounds_left - 1 : 0);
      spent += record.cost;
      ++done;
    }
  }
  ++number_;
  return true;
}

void Scheduler::measure(const Contender& contender, std::span<const Cell> cells, size_t count) {
  records_.clear();
  for (bool going = true; going;) {
    std::vector<Task> tasks;
    for (const Cell& cell : cells) {
      const size_t kept = records_[cell].rounds - records_[cell].lost;
      if (kept < count && worth_another(cell)) {
        tasks.push_back({cell, count - kept, {.limits = true, .check = records_[cell].rounds == 0}});
      }
    }
    going = !tasks.empty() && sweep({&contender, 1}, std::move(tasks));
  }
}

Decision Scheduler::contrast(const Contender& contender, const Cell& first, const Cell& second,
                             const Rule& rule) {
  constexpr size_t kMostRounds = 16;
  const std::array contenders{contender, contender};
  const std::array assignments{Assignment{first, bench_.inputs.at(first)},
                               Assignment{second, bench_.inputs.at(second)}};
  const bool together =
      std::ranges::all_of(assignments, [&](const Assignment& a) { return fits(a.cell, 2, bench_); });
  std::vector<double> ratios;
  for (size_t round = 1; round <= kMostRounds && bench_.clock() < bench_.budget; ++round) {
    bench_.progress(fmt::format("round {} of a possible finding: {}", round, second.id()), {});
    const std::vector<uint32_t> links = draw_links(contenders);
    rounds_->push_back(
        {bench_.run, number_++, Crew(contenders, links, together, random_).measure(assignments, {})});
    const std::vector<Arm>& arms = rounds_->back().arms;
    bench_.keep(rounds_->back());
    if (arms[0].status != Status::ok || arms[1].status != Status::ok) break;
    // The slices ran in turn, but are not alike, so it is the times per unit of work that are compared.
    ratios.push_back(std::log(arms[1].pass_seconds() / arms[1].workload.work * arms[0].workload.work /
                              arms[0].pass_seconds()));
    // Nobody needs proof that there is no finding.
    if (decide(ratios, rule).verdict != Verdict::inconclusive || (round > 1 && median(ratios) < cut(rule))) {
      break;
    }
  }
  return decide(ratios, rule);
}

void Scheduler::compare(const Contender& base, const Contender& head, std::span<const Cell> chosen,
                        std::span<const Cell> all, const Question& question) {
  records_.clear();
  const std::set<Cell> wanted(chosen.begin(), chosen.end());
  bool extended = false;
  while (true) {
    const Comparison so_far = judge(*rounds_, all, question);
    // The pool costs a round of every cell, and cannot change the answer once one of them blocks. So it waits
    // for the suspects.
    const bool held = std::ranges::any_of(so_far.cells, [&](const CellResult& r) {
      const bool pending = r.suspect && !r.settled && wanted.contains(r.cell) && worth_another(r.cell);
      return pending || (r.verdict && blocks(*r.verdict));
    });
    const bool pooling = so_far.pooled && !so_far.pooled->settled && !held;
    std::vector<Task> tasks;
    for (const CellResult& result : so_far.cells) {
      if (!wanted.contains(result.cell) || !worth_another(result.cell)) continue;
      const bool timed = result.paired && result.estimate && result.head;
      // What an earlier run found stands if it was a timing of the same model file, or a crash.
      const bool current = timed && result.head->workload.inputs == bench_.inputs.at(result.cell).hash;
      const bool stands = current || result.verdict == Verdict::failed || result.verdict == Verdict::hung;
      const bool done = result.paired && result.settled && (stands || records_[result.cell].rounds > 0);
      const bool in_pool = pooling && timed && result.verdict == Verdict::pass;
      if (done && !in_pool) continue;
      const size_t rounds = timed ? result.head->rounds : 0;
      const bool suspect = !done && result.suspect;
      if (suspect || !extended) {
        const Plan plan{.precision = question.same_binary ? HUGE_VAL : kPrecision * result.threshold,
                        .check = records_[result.cell].rounds == 0};
        tasks.push_back({result.cell, until_next_look(rounds), plan, suspect, !result.paired});
      }
    }
    if (tasks.empty()) return;
    if (sweep(std::array{base, head}, std::move(tasks))) continue;
    if (std::exchange(extended, true)) return;
    bench_.budget *= 2;
    ++number_;
  }
}

void Scheduler::diagnose(const Contender& base, const Contender& head, std::span<const Cell> chosen,
                         std::span<const Cell> all, const Question& question) {
  records_.clear();
  const std::set<Cell> wanted(chosen.begin(), chosen.end());
  for (bool going = true; going;) {
    std::vector<Task> tasks;
    for (const CellResult& r : judge(*rounds_, all, question).cells) {
      const bool moved = r.verdict == Verdict::regressed || r.verdict == Verdict::improved;
      // Where the routes were not told with the first round, a longer profile would tell nothing either.
      if (!moved || !r.paired || !r.head || !r.estimate || (r.head->routes.empty() && !head.sampled) ||
          !wanted.contains(r.cell))
        continue;
      // With the first round's, which is brief. A large change stands out from the noise at once.
      const size_t profiles = std::abs(r.estimate->mean) > std::log(1.25) ? 2 : head.sampled ? 3 : 5;
      if (r.head->profiles < profiles && records_[r.cell].rounds < profiles && worth_another(r.cell)) {
        tasks.push_back({r.cell, profiles - r.head->profiles, {.diagnose = true}});
      }
    }
    going = !tasks.empty() && sweep(std::array{base, head}, std::move(tasks));
  }
}

}  // namespace inferlab::lab
