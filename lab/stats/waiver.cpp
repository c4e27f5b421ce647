#include "lab/stats/waiver.h"

#include <algorithm>
#include <sstream>

#include "lab/matrix/config.h"
#include "results-schema/error.h"

namespace inferlab::lab {
namespace {

bool covers(const Waiver& waiver, const CellResult& result) {
  if (result.verdict == Verdict::wrong || result.verdict == Verdict::missing) return !waiver.limit;
  if (result.verdict != Verdict::regressed) return false;
  const auto within = [&](const Excess& e) { return e.head <= e.base * (1 + *waiver.limit); };
  return !waiver.limit ||
         (result.estimate->slowdown() <= *waiver.limit && std::ranges::all_of(result.excesses, within));
}

}  // namespace

Waiver parse_waiver(const std::string& text) {
  Waiver waiver;
  std::string limit;
  std::istringstream words(text);
  if (!std::getline(words >> waiver.pattern >> limit >> std::ws, waiver.reason, '\0') ||
      (limit != "any" && !limit.ends_with('%'))) {
    throw Error(
        R"(write a waiver as cells, a limit and a reason, such as "tg12 10% fixes an overflow", not "{}")",
        text);
  }
  if (limit != "any") waiver.limit = parse_threshold(limit);
  return waiver;
}

void apply(const Waiver& waiver, Comparison& comparison) {
  for (CellResult& result : comparison.cells) {
    if (!matches(waiver.pattern, result.cell) || !covers(waiver, result)) continue;
    result.verdict = Verdict::waived;
    result.note += fmt::format("{}waived: {}", result.note.empty() ? "" : "; ", waiver.reason);
  }
  auto& pooled = comparison.pooled;
  if (waiver.pattern != "pooled" || !pooled || pooled->verdict != Verdict::regressed) return;
  if (!waiver.limit || pooled->estimate.slowdown() <= *waiver.limit) pooled->verdict = Verdict::waived;
}

}  // namespace inferlab::lab
