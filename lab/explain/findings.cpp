#include "lab/explain/findings.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "runners/protocol/names.h"

namespace inferlab::lab {
namespace {

constexpr size_t kLargestSmallBatch = 9;

// A cell's place along some axes. Among cells that are otherwise alike, a higher rank should not be slower.
struct Place {
  std::string kind;  // only places of one kind are compared
  double rank;
};

struct Ladder {
  std::string rule;
  std::vector<std::string> axes;
  std::string expectation;
  std::function<std::optional<Place>(const CellResult&)> place;
};

std::string resolved(const CellResult& result, std::string_view setting) {
  const auto found = result.head->settings.find(setting);
  return found == result.head->settings.end() ? "" : found->second;
}

std::optional<Place> float_width(std::string_view type) {
  if (type != "f32" && type != "f16" && type != "bf16") return std::nullopt;
  return Place{"", type == "f32" ? 0.0 : 1.0};
}

// Float weights have f32 activations by default. Narrowing either, or both, is held against narrowing
// neither.
std::optional<Place> product_width(const CellResult& result) {
  const std::string activations = result.cell["activations"];
  const std::optional<Place> weights = float_width(result.cell["type"]);
  if (!weights || activations == "int8") return std::nullopt;
  return activations == "bf16" ? float_width(activations) : weights;
}

std::optional<Place> activation_width(const CellResult& result) {
  return float_width(result.cell["type"]) ? std::nullopt : float_width(result.cell["activations"]);
}

std::optional<Place> cache_width(const CellResult& result) { return float_width(result.cell["kv"]); }

std::optional<Place> small_batch(const CellResult& result) {
  const std::optional<TestName> test = TestName::parse(result.cell["test"]);
  if (!test || (test->kind != "pp" && test->kind != "n" && test->kind != "np") ||
      test->tokens > kLargestSmallBatch) {
    return std::nullopt;
  }
  return Place{fmt::format("{}@{}", test->kind, test->depth), static_cast<double>(test->tokens)};
}

std::optional<Place> thread_count(const CellResult& result) {
  const double threads = std::strtod(resolved(result, "threads").c_str(), nullptr);
  return threads > 0 ? std::optional(Place{"", threads}) : std::nullopt;
}

// Each cell is held against the fastest of those below it.
void climb(const Ladder& ladder, std::span<const CellResult> results, std::vector<Suspicion>& found) {
  std::map<std::pair<Cell, std::string>, std::multimap<double, const CellResult*>> families;
  for (const CellResult& result : results) {
    const std::optional<Place> place =
        result.head && result.verdict != Verdict::wrong ? ladder.place(result) : std::nullopt;
    Cell family = result.cell;
    for (const std::string& axis : ladder.axes) family.set(axis, "");
    if (place) families[{family, place->kind}].emplace(place->rank, &result);
  }
  const auto speed = [](const auto& member) {
    return member.second->head->workload.work / member.second->head->seconds;
  };
  for (const auto& [family, members] : families) {
    for (const auto& member : members) {
      const auto below = members.lower_bound(member.first);
      const auto best = std::ranges::max_element(members.begin(), below, {}, speed);
      if (best != below && speed(member) < speed(*best)) {
        found.push_back({ladder.rule, ladder.expectation, best->second->cell, member.second->cell});
      }
    }
  }
}

}  // namespace

std::vector<Finding> unused_isa_findings(const std::string& build, std::span<const std::string> isas) {
  if (isas.empty()) return {};
  return {{"unused-isa", fmt::format("{} leaves this host's {} unused", build, fmt::join(isas, ", "))}};
}

std::vector<Finding> scalar_route_findings(std::span<const CellResult> results) {
  std::map<std::string, std::map<std::string, std::string>> reasons;  // by kernel and cell
  for (const CellResult& result : results) {
    if (!result.head || resolved(result, "isa") == "scalar") continue;
    for (const Route& route : result.head->routes) {
      if (route.kernel.ends_with(".scalar")) reasons[route.kernel][result.cell.id()] = route.reason;
    }
  }
  std::vector<Finding> findings;
  for (const auto& [kernel, cells] : reasons) {
    const auto& [id, reason] = *cells.begin();
    const std::string others = cells.size() > 1 ? fmt::format(" and {} more", cells.size() - 1) : "";
    findings.push_back(
        {"scalar-route", fmt::format("{} serves {}{} despite a vector ISA: {}", kernel, id, others, reason)});
  }
  return findings;
}

Finding Suspicion::finding(const Estimate& paired) const {
  const auto [low, high] = paired.interval();
  return {rule, fmt::format("{} is {:.1f}% slower [{:.1f}, {:.1f}] than {}: {}", slower.id(),
                            100 * paired.slowdown(), 100 * low, 100 * high, faster.id(), expectation)};
}

std::vector<Suspicion> suspicions(std::span<const CellResult> results, std::span<const std::string> isas,
                                  const Host& host) {
  const bool has_bf16 = std::ranges::any_of(
      host.features, [](const std::string& feature) { return feature.ends_with("bf16"); });
  const auto isa_age = [&](const CellResult& result) {
    // Neither of these two has all that the other has.
    const std::string isa = resolved(result, "isa");
    const auto found = std::ranges::find(isas, isa == "avxvnni" ? "avx512" : isa);
    return found == isas.end() ? std::nullopt
                               : std::optional(Place{"", static_cast<double>(found - isas.begin())});
  };
  const std::string narrow = fmt::format("a narrower float loses to f32 (this host {} bf16 instructions)",
                                         has_bf16 ? "has" : "lacks");
  const std::vector<Ladder> ladders{
      {"narrow-float", {"type", "activations"}, narrow, product_width},
      {"narrow-float", {"activations"}, narrow, activation_width},
      {"narrow-float", {"kv"}, narrow, cache_width},
      {"batch-cliff", {"test"}, "total throughput falls as the batch grows", small_batch},
      {"thread-scaling", {"threads"}, "more threads lose to fewer", thread_count},
      {"isa-order", {"isa"}, "a newer ISA loses to an older one", isa_age}};
  std::vector<Suspicion> found;
  for (const Ladder& ladder : ladders) climb(ladder, results, found);
  return found;
}

}  // namespace inferlab::lab
