// Every figure is kept as seconds for a pass, or as something else of which less is better.
#pragma once

#include <optional>
#include <string_view>

namespace inferlab::lab {

// How many seconds one of this unit is, if it is a unit of time. The view v_rounds has the same list.
constexpr std::optional<double> seconds_in(std::string_view unit) {
  if (unit == "s") return 1;
  if (unit == "ms") return 1e-3;
  if (unit == "us") return 1e-6;
  if (unit == "ns") return 1e-9;
  return std::nullopt;
}

constexpr bool more_is_better(std::string_view unit) {
  return unit.ends_with("/s") || unit.ends_with("/sec") || unit.ends_with("/second") ||
         unit.ends_with("per second") || unit.ends_with("FLOPS") || unit.ends_with("OPS") ||
         unit.ends_with("Hz");
}

}  // namespace inferlab::lab
