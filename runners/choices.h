// Messages for a name that is not one of the valid ones.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "results-schema/error.h"

namespace inferlab::lab {

// `unknown type "q4km"; did you mean "q4_k_m"? The choices are ...`
std::string unknown_name(std::string_view what, std::string_view name, std::span<const std::string> choices);

// Throws that message unless the name is a choice.
void check_choice(std::string_view what, std::string_view name, std::span<const std::string> choices);

// The entry of a table that has this name.
template <class Entry>
const Entry& find_choice(std::string_view what, std::string_view name, std::span<const Entry> table) {
  std::vector<std::string> names;
  for (const Entry& entry : table) {
    if (entry.name == name) return entry;
    names.push_back(entry.name);
  }
  throw Error("{}", unknown_name(what, name, names));
}

std::string lower_case(std::string text);

template <class Map>
std::vector<std::string> keys(const Map& map) {
  std::vector<std::string> all;
  all.reserve(map.size());
  for (const auto& entry : map) all.push_back(entry.first);
  return all;
}

}  // namespace inferlab::lab
