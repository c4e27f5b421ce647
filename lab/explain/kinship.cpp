#include "lab/explain/kinship.h"

#include <fmt/format.h>

#include <algorithm>

#include "runners/protocol/names.h"

namespace inferlab::lab {
namespace {

struct Trait {
  int place;  // in the phrase; those below zero come before "cell"
  std::string words;

  auto operator<=>(const Trait&) const = default;
};
using Traits = std::set<Trait>;

Traits traits(const CellResult& result) {
  const Cell& cell = result.cell;
  const auto resolved = [&](const std::string& axis) {
    return result.base && result.base->settings.contains(axis) ? result.base->settings.at(axis) : cell[axis];
  };
  const std::string subject = cell["model"] + cell["kernel"];
  const std::string threads = resolved("threads");
  Traits all{{-4, cell["type"]},
             {-3, cell["kernel"].empty() ? cell["runner"] : subject.substr(0, subject.find('-'))},
             {-2, cell["test"]},
             {1, "of " + subject},
             {5, "on the " + cell["backend"] + " back end"},
             {6, fmt::format("with {} thread{}", threads, threads == "1" ? "" : "s")}};
  if (resolved("isa") != "auto") all.insert({4, "on " + resolved("isa")});  // a device has none
  if (cell.axes().contains("activations"))
    all.insert({7, fmt::format("with {} activations", cell["activations"])});
  if (cell.axes().contains("kv")) all.insert({8, fmt::format("with the cache in {}", cell["kv"])});
  if (cell.axes().contains("route")) all.insert({9, fmt::format("on the {} route", cell["route"])});
  const std::optional<TestName> test = TestName::parse(cell["test"]);
  if (!test) return all;
  if (test->kind != "n") all.insert({-1, test->kind});
  if (test->depth > 0) all.insert({3, fmt::format("at depth {}", test->depth)});
  if (test->kind == "pp" || test->kind == "n" || test->kind == "tg" || test->kind == "np") {
    const size_t batch = test->kind == "tg" ? 1 : test->tokens;
    all.insert({2, batch == 1 ? "at batch 1" : batch <= 9 ? "at batch 2 to 9" : "at batch 10 or more"});
  }
  return all;
}

}  // namespace

std::string kinship(std::span<const CellResult* const> some, std::span<const CellResult> all) {
  if (some.size() < 2) return "";
  Traits shared = traits(*some.front());
  for (const CellResult* result : some) {
    std::erase_if(shared, [own = traits(*result)](const Trait& trait) { return !own.contains(trait); });
  }
  const bool compared = std::ranges::any_of(all, [](const CellResult& r) { return r.base.has_value(); });
  std::vector<Traits> matching;
  for (const CellResult& result : all) {
    if ((compared ? result.base : result.head) ||
        std::ranges::count(some, result.cell, &CellResult::cell) > 0) {
      matching.push_back(traits(result));
    }
  }
  // Each time, the trait that rules out the most other cells.
  Traits chosen;
  while (!shared.empty()) {
    const auto holders = [&](const Trait& trait) {
      return std::ranges::count_if(matching, [&](const Traits& own) { return own.contains(trait); });
    };
    const Trait best = *std::ranges::min_element(shared, {}, holders);
    if (std::erase_if(matching, [&](const Traits& own) { return !own.contains(best); }) == 0) break;
    chosen.insert(best);
  }
  const bool every = matching.size() == some.size();
  if (chosen.empty() && !every) return "";
  std::string before;
  std::string after;
  for (const Trait& trait : chosen) (trait.place < 0 ? before : after) += " " + trait.words;
  return every ? fmt::format("every{} cell{}", before, after)
               : fmt::format("{} of the {}{} cells{}", some.size(), matching.size(), before, after);
}

}  // namespace inferlab::lab
