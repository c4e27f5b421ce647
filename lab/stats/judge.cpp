#include "lab/stats/judge.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "lab/stats/phases.h"
#include "lab/stats/reported.h"
#include "runners/crossing.h"

namespace inferlab::lab {
namespace {

constexpr size_t kLeastCellsToPool = 10;
constexpr double kPooledShare = 0.3;    // of the threshold
constexpr double kLayoutBias = 0.005;   // what link order alone does to every cell of a build
constexpr double kAssumedDrift = 0.05;  // between runs, until a host has shown its own
constexpr double kLeastDriftFreedom = 3;
// Of KL divergence. Builds of llama.cpp differ in whether they round activations to int8, and rightly so.
constexpr double kPeerSlack = 0.01;

struct Sighting {
  const Round* round;
  const Arm* arm;
};
using Sightings = std::vector<Sighting>;

struct Evidence {
  Sightings base, head;
  Sightings paired_base, paired_head;  // index by index from the same rounds
};

using Observations = std::map<std::pair<std::string, int64_t>, double>;  // by run and round number

bool broke(const Arm& arm) { return arm.status == Status::failed || arm.status == Status::hung; }

std::map<Cell, Evidence> gather(std::span<const Round> rounds, const Question& question) {
  std::map<Cell, Evidence> all;
  for (const Round& round : rounds) {
    const Arm* base = nullptr;
    const Arm* head = nullptr;
    for (const Arm& arm : round.arms) {
      if (base == nullptr && question.base && question.base(round, arm)) base = &arm;
      if (question.head(round, arm)) head = &arm;
    }
    if (base != nullptr) all[base->cell].base.push_back({&round, base});
    if (head != nullptr) all[head->cell].head.push_back({&round, head});
    if (base == nullptr || head == nullptr || base == head || base->cell != head->cell) continue;
    Evidence& evidence = all[head->cell];
    if (round.restarts) evidence.paired_base = evidence.paired_head = {};
    // A round that the base lost says nothing, once the base has shown that it can run the cell.
    const auto ran = [](const Sighting& s) { return s.arm->status == Status::ok; };
    if (broke(*base) && !broke(*head) && std::ranges::any_of(evidence.paired_base, ran)) continue;
    evidence.paired_base.push_back({&round, base});
    evidence.paired_head.push_back({&round, head});
  }
  return all;
}

// Only the latest workload counts: a model file may have been replaced.
bool usable(const Sighting& sighting, const Sightings& side) {
  return sighting.arm->status == Status::ok && sighting.arm->workload == side.back().arm->workload;
}

std::vector<const Arm*> usable_arms(const Sightings& side) {
  std::vector<const Arm*> arms;
  for (const Sighting& sighting : side) {
    if (usable(sighting, side)) arms.push_back(sighting.arm);
  }
  return arms;
}

// The latest profile's routes, with their median times.
std::vector<Route> typical_routes(std::span<const Arm* const> profiled) {
  if (profiled.empty()) return {};
  std::vector<Route> routes = profiled.back()->routes;
  std::multimap<decltype(Route().key()), const Route*> readings;
  for (const Arm* arm : profiled) {
    for (const Route& route : arm->routes) readings.emplace(route.key(), &route);
  }
  for (Route& route : routes) {
    for (const auto amount : Route::kAmounts) {
      std::vector<double> amounts;
      for (auto [reading, end] = readings.equal_range(route.key()); reading != end; ++reading) {
        amounts.push_back(reading->second->*amount);
      }
      route.*amount = median(amounts);
    }
  }
  return routes;
}

std::optional<Measured> summarize(const Sightings& side) {
  std::vector<double> logs;
  std::map<std::string, std::vector<double>> readings;
  std::vector<const Arm*> profiled;
  for (const Arm* arm : usable_arms(side)) logs.push_back(std::log(arm->pass_seconds()));
  for (const Sighting& sighting : side) {
    if (sighting.arm->workload != side.back().arm->workload) continue;
    if (!sighting.arm->routes.empty()) profiled.push_back(sighting.arm);
    for (const auto& [key, value] : sighting.arm->metrics) readings[key].push_back(value);
  }
  if (logs.empty() || side.back().arm->status > Status::discarded) return std::nullopt;
  const Arm& latest = *side.back().arm;
  Metrics metrics;
  // An output that was wrong once is wrong, however often it is tried again.
  for (const auto& [key, values] : readings) {
    metrics[key] = is_checked({{key, 0}}) ? std::ranges::max(values)
                   : is_phase(key)        ? estimate(values).mean
                                          : median(values);
  }
  return Measured{latest.workload,
                  latest.settings,
                  typical_routes(profiled),
                  std::exp(median(logs)),
                  estimate(logs).error * std::sqrt(logs.size()),
                  logs.size(),
                  metrics,
                  profiled.size()};
}

struct Ruling {
  Verdict verdict;
  std::string note;
  bool settled = true;
  bool broken_on_both_sides = false;
};

// For a cell that did not run on both sides.
std::optional<Ruling> judge_status(const Sightings& base, const Sightings& head, const CellResult& result) {
  if (head.empty()) return Ruling{Verdict::inconclusive, "the head was not measured", false};
  const Status before = base.empty() ? Status::unsupported : base.back().arm->status;
  const Arm* now = head.back().arm;
  // A crash that comes and goes is still a crash, so in paired rounds a retry does not undo it.
  for (size_t i = 0; result.paired && i < head.size(); ++i) {
    if (broke(*head[i].arm) && !broke(*base[i].arm)) now = head[i].arm;
  }
  if (now->status == Status::unsupported) {
    return Ruling{before <= Status::discarded ? Verdict::missing : Verdict::unsupported, now->message};
  }
  if (broke(*now)) {
    if (before > Status::unsupported) {
      return Ruling{Verdict::inconclusive, "broken on both sides: " + now->message, true, true};
    }
    const std::string when =
        head.size() > 1 ? fmt::format(" (in one of {} rounds; --fresh starts again)", head.size()) : "";
    return Ruling{now->status == Status::hung ? Verdict::hung : Verdict::failed, now->message + when};
  }
  if (!result.head || (before == Status::discarded && !result.base)) {
    return Ruling{Verdict::inconclusive,
                  "every round was spoiled by page faults; the host is short of memory", false};
  }
  if (base.empty() || result.base) return std::nullopt;
  // One failure may be bad luck, and would let any head through.
  const std::string note = fmt::format("{} in the base: {}", name(before), base.back().arm->message);
  const bool sure = before == Status::unsupported || !result.paired || base.size() > 1;
  return Ruling{sure ? Verdict::added : Verdict::inconclusive, note, sure};
}

// For a cell that ran, but whose time cannot decide.
std::optional<Ruling> judge_work(const CellResult& result, bool has_baseline) {
  const Metrics* base = result.base ? &result.base->metrics : nullptr;
  const Metrics& head = result.head->metrics;
  if (result.base && result.base->workload != result.head->workload) {
    const Workload& a = result.base->workload;
    const Workload& b = result.head->workload;
    if (a.inputs != b.inputs) {
      return Ruling{Verdict::inconclusive, "the two sides read different model files"};
    }
    if (a.unit != b.unit)
      return Ruling{Verdict::inconclusive,
                    fmt::format("one side is in {}, and the other in {}", a.unit, b.unit)};
    return Ruling{
        Verdict::inconclusive,
        fmt::format("the two sides ran different workloads (versions {} and {}; work of {:g} and {:g})",
                    a.version, b.version, a.work, b.work)};
  }
  const bool base_wrong = base != nullptr && wrong_output(nullptr, *base);
  const double slack = result.cell["runner"] == "llama-cpp" ? kPeerSlack : 0;
  if (const std::optional<std::string> why = wrong_output(base, head, slack)) {
    return base_wrong ? Ruling{Verdict::inconclusive, "broken on both sides: " + *why, true, true}
                      : Ruling{Verdict::wrong, *why};
  }
  if (base_wrong) return Ruling{Verdict::added, "the base's output is wrong"};
  if (base == nullptr) {
    return has_baseline ? std::optional(Ruling{Verdict::added, "the base has no results for it", false})
                        : std::nullopt;
  }
  if (result.paired && is_checked(*base) && !is_checked(head)) {
    return Ruling{Verdict::inconclusive, "the head's worker no longer gives its output to be checked"};
  }
  if (!result.paired && !head.contains(kReportedSeconds) && result.base->settings != result.head->settings) {
    return Ruling{Verdict::inconclusive, "unpaired, and measured with different settings", false};
  }
  return std::nullopt;
}

// The variance of a side's mean log time: its rounds' own, and the drift that each run adds.
std::pair<double, double> mean_and_variance(const Sightings& side, double drift_variance) {
  std::vector<double> logs;
  std::map<std::string, double> per_run;
  for (const Sighting& sighting : side) {
    if (!usable(sighting, side)) continue;
    logs.push_back(std::log(sighting.arm->pass_seconds()));
    ++per_run[sighting.round->run];
  }
  const Estimate rounds = estimate(logs);
  double variance = rounds.error * rounds.error;
  for (const auto& [run, count] : per_run) {
    variance += drift_variance * std::pow(count / (rounds.freedom + 1), 2);
  }
  return {median(logs), variance};
}

void judge_unpaired(const Evidence& evidence, const Question& question, const Rule& rule,
                    CellResult& result) {
  double squares = 0;
  double freedom = 0;
  for (std::vector<double> times : question.repeats ? question.repeats(result.cell) : Repeats{}) {
    for (double& time : times) time = std::log(time);
    const Estimate runs = estimate(times);
    squares += runs.error * runs.error * (runs.freedom + 1) * runs.freedom;
    freedom += runs.freedom;
  }
  const bool known = freedom >= kLeastDriftFreedom;
  const double drift_variance = known ? squares / freedom : kAssumedDrift * kAssumedDrift;
  const auto [base, base_variance] = mean_and_variance(evidence.base, drift_variance);
  const auto [head, head_variance] = mean_and_variance(evidence.head, drift_variance);
  result.estimate = Estimate{head - base, std::sqrt(base_variance + head_variance), known ? freedom : 30};
  result.verdict = result.by_time = question.same_binary ? Verdict::pass : look(*result.estimate, rule);
  result.note = question.same_binary
                    ? "unpaired; the binary and the inputs are the same, so any difference is the host's"
                : known
                    ? "unpaired; judged against this host's spread from run to run"
                    : "unpaired; this host has too few repeated runs to show its spread, so 5% is assumed";
}

Observations judge_paired(const Sightings& base, const Sightings& head, const Rule& rule,
                          CellResult& result) {
  Observations observations;
  std::vector<double> ratios;
  std::vector<std::pair<const Arm*, const Arm*>> pairs;
  for (size_t i = 0; i < head.size(); ++i) {
    if (!usable(base[i], base) || !usable(head[i], head)) continue;
    pairs.emplace_back(base[i].arm, head[i].arm);
    ratios.push_back(log_ratio(base[i].arm->slices, head[i].arm->slices, head[i].arm->workload.kinds));
    observations[{head[i].round->run, head[i].round->number}] = ratios.back();
  }
  const Decision decision = decide(ratios, rule);
  result.verdict = result.by_time = decision.verdict;
  result.settled = decision.settled;
  if (!ratios.empty()) result.estimate = decision.estimate;
  if (decision.verdict == Verdict::inconclusive) {
    result.note = fmt::format("undecided after {} rounds", ratios.size());
  }

  // While the typical time looks slower, so do the others, and they would only hide that cause.
  const bool slower = decision.verdict != Verdict::pass && decision.estimate.mean >= cut(rule);
  // Two engines are compared by time alone.
  MetricsVerdict others =
      result.cell[kAgainst].empty() ? judge_metrics(pairs, rule, !slower) : MetricsVerdict{};
  result.excesses = std::move(others.excesses);
  result.suspect = decision.estimate.mean >= cut(rule) || !others.suspect.empty();
  if (!result.excesses.empty()) {
    result.verdict = Verdict::regressed;
    // The time is the first thing that a reader asks about, so it gets a few more rounds to be proved too.
    constexpr size_t kRoundsForTheTime = 16;
    result.settled = !slower || decision.settled || ratios.size() >= kRoundsForTheTime;
    result.note.clear();
  } else if (!others.suspect.empty() && decision.verdict >= Verdict::improved) {
    result.verdict = Verdict::inconclusive;
    result.settled = ratios.size() >= kLastLook;
    result.note =
        fmt::format("{} looks worse, but is undecided after {} rounds", others.suspect, ratios.size());
  }
  return observations;
}

Observations judge_cell(const Evidence& evidence, const Question& question, Rule rule, CellResult& result) {
  if (question.own_threshold) rule.threshold = question.own_threshold(result.cell).value_or(rule.threshold);
  result.threshold = rule.threshold;
  result.paired = !evidence.paired_head.empty();
  const Sightings& base = result.paired ? evidence.paired_base : evidence.base;
  const Sightings& head = result.paired ? evidence.paired_head : evidence.head;
  result.base = summarize(base);
  result.head = summarize(head);
  std::optional<Ruling> ruling = judge_status(base, head, result);
  if (!ruling) ruling = judge_work(result, static_cast<bool>(question.base));
  if (ruling) {
    result.verdict = ruling->verdict;
    result.note = ruling->note;
    result.settled = ruling->settled;
    result.broken_on_both_sides = ruling->broken_on_both_sides;
  }
  if (ruling || !result.base) return {};

  result.threshold = rule.threshold =
      std::max(rule.threshold, threshold_that_cuts_at(result.base->workload.floor / result.base->seconds));
  if (result.head->metrics.contains(kReportedSeconds)) {
    judge_reported(usable_arms(base), usable_arms(head), rule, result);
    return {};
  }
  if (!result.paired) {
    judge_unpaired(evidence, question, rule, result);
    return {};
  }
  if (question.same_binary) {
    result.verdict = result.by_time = Verdict::pass;
    result.estimate = Estimate{0, 0, 1};
    result.settled = true;
    result.note =
        "the binary, its libraries and the inputs are the same on both sides, so time was not compared";
    return {};
  }
  const Observations observations = judge_paired(base, head, rule, result);
  // A cell that was given more slack must not spend it in the pool.
  return rule.threshold <= question.threshold ? observations : Observations{};
}

// Takes only the round numbers that covered every cell, in the order in which they were measured.
Decision pool(std::span<const Observations> cells, std::span<const Round> rounds, const Rule& rule) {
  std::vector<double> means;
  std::set<Observations::key_type> seen;
  for (const Round& round : rounds) {
    const Observations::key_type key{round.run, round.number};
    if (!seen.insert(key).second ||
        !std::ranges::all_of(cells, [&](const Observations& cell) { return cell.contains(key); })) {
      continue;
    }
    double& mean = means.emplace_back();
    for (const Observations& cell : cells) mean += cell.at(key) / static_cast<double>(cells.size());
  }
  return decide(means, {kPooledShare * rule.threshold, rule.cells, kLayoutBias});
}

}  // namespace

std::optional<std::pair<std::string, double>> Measured::nearest_limit() const {
  std::optional<std::pair<std::string, double>> nearest;
  for (const auto& [key, share] : metrics) {
    if (key.starts_with(kLimit) && share > (nearest ? nearest->second : 0))
      nearest = {key.substr(kLimit.size()), share};
  }
  return nearest;
}

Verdict Comparison::worst() const {
  Verdict worst = std::min(Verdict::pass, pooled ? pooled->verdict : Verdict::pass);
  for (const CellResult& cell : cells) worst = std::min(worst, cell.verdict.value_or(Verdict::pass));
  return worst;
}

Comparison judge(std::span<const Round> rounds, std::span<const Cell> cells, const Question& question) {
  std::map<Cell, Evidence> evidence = gather(rounds, question);
  const Rule rule{question.threshold, cells.size() + (cells.size() >= kLeastCellsToPool ? 1 : 0), 0,
                  question.least_rounds};
  Comparison comparison;
  std::vector<Observations> unmoved;
  for (const Cell& cell : cells) {
    CellResult& result = comparison.cells.emplace_back();
    result.cell = cell;
    Observations observations = judge_cell(evidence[cell], question, rule, result);
    // A suspect stays out too: its own verdict will tell, and one large change would pass for many small
    // ones.
    const bool moved = result.estimate && std::abs(result.estimate->mean) > std::log1p(question.threshold) &&
                       result.verdict != Verdict::pass;
    if (!observations.empty() && !moved && result.verdict != Verdict::regressed &&
        result.verdict != Verdict::improved) {
      unmoved.push_back(std::move(observations));
    }
  }
  if (unmoved.size() >= kLeastCellsToPool) comparison.pooled = pool(unmoved, rounds, rule);
  return comparison;
}

std::vector<Cell> cells_in(std::span<const Round> rounds, const Question& question) {
  std::vector<Cell> cells;
  for (const auto& [cell, evidence] : gather(rounds, question)) cells.push_back(cell);
  std::ranges::sort(cells, {}, &Cell::id);
  return cells;
}

}  // namespace inferlab::lab
