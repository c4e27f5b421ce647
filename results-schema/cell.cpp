#include "results-schema/cell.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace inferlab::lab {
namespace {

struct Axis {
  std::string_view name;
  std::string_view fallback;
  bool has_place = true;  // in an id
};

// Stored cells depend on these defaults: never change one.
constexpr std::array kAxes{Axis{"runner", "engine"},
                           Axis{"model", ""},
                           Axis{"kernel", ""},
                           Axis{"type", "stored"},
                           Axis{"isa", "auto"},
                           Axis{"backend", "cpu"},
                           Axis{"threads", "default"},
                           Axis{"test", ""},
                           Axis{"activations", "auto", false},
                           Axis{"kv", "f16", false},
                           Axis{"route", "auto", false}};

std::string_view fallback(std::string_view axis) {
  const auto* found = std::ranges::find(kAxes, axis, &Axis::name);
  return found == kAxes.end() ? "" : found->fallback;
}

}  // namespace

Cell::Cell(const Settings& axes) {
  for (const auto& [axis, value] : axes) set(axis, value);
}

void Cell::set(const std::string& axis, std::string value) {
  if (value.empty() || value == fallback(axis)) {
    axes_.erase(axis);
  } else {
    axes_[axis] = std::move(value);
  }
}

std::string Cell::operator[](std::string_view axis) const {
  const auto found = axes_.find(axis);
  return found == axes_.end() ? std::string(fallback(axis)) : found->second;
}

std::string Cell::id() const {
  const Cell& c = *this;
  const bool has_subject = axes_.contains("model") || axes_.contains("kernel");
  std::string id = !has_subject ? fmt::format("{}/{}", c["runner"], c["test"])
                                : fmt::format("{}/{}{}/{}/{}/{}/t{}/{}", c["runner"], c["model"], c["kernel"],
                                              c["type"], c["isa"], c["backend"], c["threads"], c["test"]);
  for (const auto& [axis, value] : axes_) {
    const auto* known = std::ranges::find(kAxes, axis, &Axis::name);
    const bool shown =
        has_subject ? known != kAxes.end() && known->has_place : axis == "runner" || axis == "test";
    if (!shown) id += fmt::format("/{}={}", axis, value);
  }
  return id;
}

}  // namespace inferlab::lab
