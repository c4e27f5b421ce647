// Look-up in the engine's small tables of named things.
#pragma once

#include <fmt/ranges.h>

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "engine/error.h"

namespace inferlab::engine {

std::vector<std::string> names_of(const auto& table) {
  std::vector<std::string> names;
  names.reserve(std::size(table));
  for (const auto& entry : table) names.emplace_back(entry.name);
  return names;
}

inline std::string lower_case(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
  return text;
}

template <class Entry>
const Entry& find_named(std::span<const Entry> table, std::string_view name, std::string_view what) {
  for (const Entry& entry : table) {
    if (entry.name == name) return entry;
  }
  throw Error("unknown {} \"{}\"; the choices are {}", what, name, fmt::join(names_of(table), ", "));
}

}  // namespace inferlab::engine
