#include "lab/explain/causes.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "lab/stats/phases.h"
#include "runners/crossing.h"

namespace inferlab::lab {
namespace {

constexpr double kLeastShare = 0.2;  // for an operation on an unchanged route to be named

struct Usage {
  std::map<std::string, std::string> reasons;  // by kernel
  double seconds = 0;
  double wait = 0;
  double decode = 0;
  double copied = 0;

  [[nodiscard]] std::string kernels() const {
    std::string list;
    for (const auto& [kernel, reason] : reasons) list += (list.empty() ? "" : " and ") + kernel;
    return list;
  }
};

struct Operation {
  std::string op;
  std::array<Usage, 2> sides;
};

// Shapes are merged: a cause is rarely about one of them.
std::map<std::string, Operation> operations(const Measured& base, const Measured& head) {
  std::map<std::string, Operation> all;
  for (size_t side = 0; side < 2; ++side) {
    for (const Route& r : (side == 0 ? base : head).routes) {
      if (r.op == kFunction) continue;
      Operation& operation = all[r.batch == 0 ? r.op
                                              : fmt::format("{} {}, {} token{}", r.op, r.type, r.batch,
                                                            r.batch == 1 ? "" : "s")];
      operation.op = r.op;
      operation.sides[side].reasons[r.kernel] = r.reason;
      operation.sides[side].seconds += r.seconds;
      operation.sides[side].wait += r.wait_seconds;
      operation.sides[side].copied += r.copied_bytes;
      // Decoding alone can take longer than the whole, in which it overlaps the arithmetic.
      operation.sides[side].decode += std::min(r.decode_seconds, r.seconds - r.wait_seconds);
    }
  }
  return all;
}

std::string new_reason(const Usage& before, const Usage& after) {
  for (const auto& [kernel, reason] : after.reasons) {
    if (!before.reasons.contains(kernel)) return reason;
  }
  return after.reasons.begin()->second;
}

std::string milliseconds(std::string_view what, double base, double head) {
  return fmt::format("{} {:.4g} -> {:.4g}", what, std::round(1e5 * base) / 100, std::round(1e5 * head) / 100);
}

std::string parts(const Usage& before, const Usage& after) {
  std::vector<std::string> known;
  const auto arithmetic = [](const Usage& usage) { return usage.seconds - usage.wait - usage.decode; };
  if (before.decode > 0 && after.decode > 0) {
    known = {milliseconds("reading and decoding weights", before.decode, after.decode),
             milliseconds("arithmetic", arithmetic(before), arithmetic(after))};
  }
  if (before.wait + after.wait > 0) known.push_back(milliseconds("barrier wait", before.wait, after.wait));
  return known.empty() ? "" : fmt::format("{} ms a pass", fmt::join(known, ", "));
}

void add_operations(const Measured& base, const Measured& head, int direction, std::vector<Cause>& causes) {
  if (base.routes.empty() || head.routes.empty()) return;
  const std::map<std::string, Operation> all = operations(base, head);
  // A profile is short, so it gives the proportions and the timed rounds give the size.
  double profiled = 0;
  for (const auto& [subject, operation] : all) {
    profiled += std::max(0.0, direction * (operation.sides[1].seconds - operation.sides[0].seconds));
  }
  for (const auto& [subject, operation] : all) {
    const auto& [before, after] = operation.sides;
    Cause cause{subject, "", operation.op, {}};
    if (profiled > 0) cause.share = std::max(0.0, direction * (after.seconds - before.seconds)) / profiled;
    if (before.reasons.empty() || after.reasons.empty()) {
      cause.change =
          before.reasons.empty() ? "runs only in the head, as " + after.kernels() : "no longer runs";
    } else if (before.kernels() != after.kernels()) {
      cause.change = fmt::format("route changed, {} -> {} (\"{}\")", before.kernels(), after.kernels(),
                                 new_reason(before, after));
      cause.family += " route";
    } else if (std::abs(after.copied - before.copied) > kLeastShare * before.copied) {
      cause.change = fmt::format("{:.0f} -> {:.0f} bytes a pass", before.copied, after.copied);
    } else if (cause.share >= kLeastShare) {
      cause.change = !after.kernels().empty() ? "same route, " + after.kernels()
                     : direction > 0          ? "takes longer"
                                              : "takes less time";
    } else {
      continue;
    }
    if (cause.share >= kLeastShare) cause.parts = parts(before, after);
    causes.push_back(std::move(cause));
  }
}

// Of a subject that cannot tell its routes. What takes over is named first, and then what it took over from.
std::vector<Cause> function_causes(const Measured& base, const Measured& head, int direction) {
  std::map<std::string, std::array<double, 2>> functions;
  std::array<double, 2> sampled{};
  for (size_t side = 0; side < 2; ++side) {
    for (const Route& r : (side == 0 ? base : head).routes) {
      if (r.op != kFunction) continue;
      functions[r.kernel][side] = r.seconds;
      sampled[side] += r.seconds;
    }
  }
  if (sampled[0] == 0 || sampled[1] == 0) {
    return {{"route", "unknown, since perf is not installed or may not sample here", "unknown route", {}}};
  }
  double moved = 0;
  for (const auto& [name, seconds] : functions) moved += std::max(0.0, direction * (seconds[1] - seconds[0]));
  std::vector<Cause> causes;
  for (const auto& [name, seconds] : functions) {
    const auto [before, after] = seconds;
    const double share = moved > 0 ? direction * (after - before) / moved : 0;
    const double most = std::max(before / sampled[0], after / sampled[1]);
    if (share < kLeastShare && (before * after > 0 || most < kLeastShare)) continue;
    const std::string change =
        before == 0  ? fmt::format("appeared, with {:.0f}% of the head's samples", 100 * most)
        : after == 0 ? fmt::format("vanished, from {:.0f}% of the base's samples", 100 * most)
                     : fmt::format("{} {:.2f}x", after > before ? "grew" : "shrank",
                                   std::max(after / before, before / after));
    causes.push_back({name, change, name, share > 0 ? std::optional(share) : std::nullopt});
  }
  std::ranges::stable_sort(causes, std::greater{}, &Cause::share);
  return causes;
}

}  // namespace

std::string Cause::text(bool slower) const {
  const std::string amount =
      share ? fmt::format("; {:.0f}% of the {} time", 100 * *share, slower ? "added" : "saved") : "";
  return fmt::format("{}: {}{}{}", subject, change, amount, parts.empty() ? "" : " (" + parts + ")");
}

std::vector<Cause> explain(const CellResult& result, const std::optional<Build>& base,
                           const std::optional<Build>& head) {
  if (!result.base || !result.head || !result.cell[kAgainst].empty()) return {};
  const int direction = result.by_time == Verdict::regressed  ? 1
                        : result.by_time == Verdict::improved ? -1
                                                              : 0;
  std::vector<Cause> causes;
  for (const auto& [what, field] :
       {std::pair{"compiler", &Build::compiler}, {"compiler flags", &Build::flags}}) {
    if (direction == 0 || !base || !head || (*base).*field == (*head).*field) continue;
    if (((*base).*field).empty() || ((*head).*field).empty()) continue;  // not told
    causes.push_back({what, fmt::format(R"("{}" -> "{}")", (*base).*field, (*head).*field), "build", {}});
  }
  for (const auto& [setting, now] : result.head->settings) {
    const auto before = result.base->settings.find(setting);
    if (before == result.base->settings.end() || before->second == now) continue;
    causes.push_back(
        {setting, fmt::format("resolved to {}, and was {}", now, before->second), "settings", {}});
  }
  // A function's share of the time says nothing of how much memory it takes.
  if (direction != 0 && result.paired && result.cell["runner"] != "engine" &&
      result.cell["runner"] != "kernels" && result.head->workload.unit != "MiB") {
    std::ranges::move(function_causes(*result.base, *result.head, direction), std::back_inserter(causes));
  }
  const auto general = std::ssize(causes);

  add_operations(*result.base, *result.head, direction, causes);
  std::ranges::stable_sort(causes.begin() + general, causes.end(), std::greater{}, &Cause::share);
  // Other metrics lead only where the time stood still.
  std::vector<Cause> excesses;
  excesses.reserve(result.excesses.size());
  for (const Excess& e : result.excesses) {
    excesses.push_back({e.name, fmt::format("{:.4g} -> {:.4g} {}", e.base, e.head, e.unit), e.name, {}});
  }
  causes.insert(direction > 0 ? causes.end() : causes.begin(), excesses.begin(), excesses.end());
  return causes;
}

std::vector<std::string> circumstances(const CellResult& result) {
  if (!result.base || !result.head) return {};
  const Metrics& base = result.base->metrics;
  const Metrics& head = result.head->metrics;
  std::vector<std::string> lines;
  if (base.contains(kWall) && head.contains(kWall)) {
    std::map<std::string, std::array<double, 2>> both;
    for (const auto& [name, seconds] : phases(base)) both[name][0] = seconds;
    for (const auto& [name, seconds] : phases(head)) both[name][1] = seconds;
    std::vector<std::string> texts;
    texts.reserve(both.size());
    for (const auto& [name, seconds] : both) texts.push_back(milliseconds(name, seconds[0], seconds[1]));
    std::ranges::stable_partition(texts,
                                  [](const std::string& text) { return !text.starts_with(kUnexplained); });
    lines.push_back(fmt::format("{} ms a round: {}",
                                milliseconds("wall time", base.at(kWall), head.at(kWall)),
                                fmt::join(texts, ", ")));
  }
  std::vector<std::string> counters;
  for (const auto& [key, count] : head) {
    if (!key.starts_with(kCounter) || !base.contains(key) || base.at(key) + count < 1) continue;
    counters.push_back(fmt::format("{} {:.4g} -> {:.4g}", key.substr(kCounter.size()), base.at(key), count));
  }
  if (!counters.empty()) lines.push_back(fmt::format("events in a slice: {}", fmt::join(counters, ", ")));
  return lines;
}

}  // namespace inferlab::lab
