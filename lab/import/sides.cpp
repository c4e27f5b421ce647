#include "lab/import/sides.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <set>

#include "lab/import/fields.h"
#include "lab/import/labels.h"
#include "results-schema/error.h"
#include "runners/choices.h"

namespace inferlab::lab {
namespace {

using Measurements = std::vector<Measurement>;
using Sides = std::array<Party, 2>;

std::vector<Party> group_by(const Measurements& measurements,
                            const std::function<std::string(const Measurement&)>& name) {
  std::vector<Party> parties;
  std::map<std::string, size_t> places;
  for (const Measurement& m : measurements) {
    const std::string label = name(m);
    const auto [place, added] = places.emplace(lower_case(label), parties.size());
    if (added) parties.push_back({label, {}});
    parties[place->second].measurements.push_back(m);
  }
  return parties;
}

std::string names_of(const Measurements& measurements) {
  constexpr size_t kMostNames = 12;
  std::set<std::string> names;
  for (const Measurement& m : measurements) {
    if (names.size() < kMostNames) names.insert({m.label, m.commit});
  }
  names.erase("");
  return names.empty() ? "no label or commit"
                       : fmt::format("the labels or commits \"{}\"", fmt::join(names, "\", \""));
}

std::string setting_of(const Measurement& m, const std::string& key) {
  const Settings& stated = m.axes.contains(key) ? m.axes : m.facts;
  return stated.contains(key) && !is_usual(key, stated.at(key)) ? stated.at(key) : "";
}

Cell cell_of(const Measurement& m, const std::vector<std::string>& keys) {
  Cell cell;
  for (const std::string& key : keys) cell.set(key, setting_of(m, key));
  return cell;
}

size_t distinct_cells(const Sides& sides, const std::vector<std::string>& keys) {
  std::set<std::pair<const Party*, Cell>> cells;
  for (const Party& side : sides) {
    for (const Measurement& m : side.measurements) cells.emplace(&side, cell_of(m, keys));
  }
  return cells.size();
}

std::vector<std::string> identifying_keys(const Sides& sides) {
  std::array<std::set<std::string>, 2> stated;
  std::set<std::string> facts;
  for (size_t i = 0; i < 2; ++i) {
    for (const Measurement& m : sides[i].measurements) {
      for (const auto& [key, value] : m.axes) stated[i].insert(key);
      for (const auto& [key, value] : m.facts) facts.insert(key);
    }
  }
  std::vector<std::string> keys{"runner", "test"};
  // Results that differ in one of these are not of the same work.
  for (const char* key : {"model", "kernel", "type", "tokens", "chunks"}) {
    if (stated[0].contains(key) && stated[1].contains(key)) keys.emplace_back(key);
  }
  // An id always shows these, and should not show a default in place of what both sides say.
  for (const char* key : {"threads", "backend"}) {
    std::set<std::string> values;
    for (const Party& side : sides) {
      for (const Measurement& m : side.measurements) {
        if (m.axes.contains(key)) values.insert(m.axes.at(key));
      }
    }
    if (stated[0].contains(key) && stated[1].contains(key) && values.size() == 1) keys.emplace_back(key);
  }
  stated[0].merge(stated[1]);
  stated[0].erase("file");
  std::vector<std::string> candidates(stated[0].begin(), stated[0].end());
  facts.erase("build_number");
  candidates.insert(candidates.end(), facts.begin(), facts.end());
  candidates.emplace_back("file");
  size_t most = distinct_cells(sides, keys);
  for (const std::string& key : candidates) {
    keys.push_back(key);
    const size_t count = distinct_cells(sides, keys);
    if (count == most) keys.pop_back();
    most = count;
  }
  return keys;
}

void rescale(Measurement& m, double factor) {
  m.value *= factor;
  if (m.spread) *m.spread *= factor;
  for (double& sample : m.samples) sample *= factor;
}

// llama.cpp's timings are totals, over however many tokens that run had.
void per_token(Measurement& m) {
  const std::string tokens = setting_of(m, "tokens");
  if (tokens.empty() || m.unit != "ms" || !m.test.ends_with(" time") || m.test == "total time") return;
  rescale(m, 1 / std::stod(tokens));
  m.axes.erase("tokens");
  m.axes["test"] += " per token";
}

// With one command on each side, it is they that are compared.
void pair_lone_commands(Sides& sides) {
  const auto is_lone = [](const Party& side) {
    return side.measurements.size() == 1 && side.measurements[0].axes.at("runner") == "command";
  };
  if (!std::ranges::all_of(sides, is_lone)) return;
  for (Party& side : sides) side.measurements[0].axes["test"] = "wall";
}

}  // namespace

std::array<Party, 2> split_sides(const Measurements& measurements, const std::string& name) {
  std::map<std::pair<Settings, Settings>, size_t> seen;
  const auto turn = [&](const Measurement& m) {
    Settings hardware = m.facts;
    for (const char* key : {"build_number", "model_size"}) hardware.erase(key);
    Settings axes = m.axes;
    axes.erase("tokens");
    const size_t count = ++seen[{axes, hardware}];
    return count == 1 ? "the first" : count == 2 ? "the second" : "a third";
  };
  const auto command = [](const Measurement& m) { return m.axes.at("runner") == "command" ? m.test : ""; };
  const auto has_both = [](const std::vector<Party>& parties) {
    if (parties.size() != 2) return false;
    std::set<std::string> tests;
    for (const Measurement& m : parties[0].measurements) tests.insert(m.axes.at("test"));
    return std::ranges::any_of(parties[1].measurements,
                               [&](const Measurement& m) { return tests.contains(m.axes.at("test")); });
  };
  std::vector<Party> parties = group_by(measurements, &Measurement::label);
  if (!has_both(parties)) parties = group_by(measurements, &Measurement::commit);
  if (!has_both(parties) && parties.size() < 3) parties = group_by(measurements, turn);
  if (parties.size() == 1 && measurements.size() == 2) parties = group_by(measurements, command);
  if (parties.size() != 2) {
    throw Error(
        "{} does not hold exactly two sides; it has {}. Give two files, or pick each side as FILE#LABEL",
        name, names_of(measurements));
  }
  const auto order = [](const Party& party) {
    return std::pair(side_rank(party.label), party.measurements.front().time);
  };
  if (order(parties[0]) > order(parties[1])) std::swap(parties[0], parties[1]);
  for (Party& party : parties) {
    if (party.label.empty()) party.label = "the results without a label";
  }
  return {std::move(parties[0]), std::move(parties[1])};
}

Party choose_side(const Measurements& measurements, const std::string& name, const std::string& side) {
  Party party{name + "#" + side, {}};
  std::ranges::copy_if(measurements, std::back_inserter(party.measurements), [&](const Measurement& m) {
    return lower_case(m.label) == lower_case(side) || m.commit == side ||
           (side.size() >= 7 && m.commit.starts_with(side));
  });
  if (party.measurements.empty())
    throw Error("{} has no side \"{}\"; it has {}", name, side, names_of(measurements));
  return party;
}

Matched match_sides(Sides sides) {
  pair_lone_commands(sides);
  const std::string runner = sides[1].measurements.front().axes.at("runner");
  // Our own runs and llama-bench's tables have the same tests under different runners.
  const bool of_models = std::ranges::all_of(sides, [](const Party& side) {
    return std::ranges::all_of(side.measurements, [](const Measurement& m) { return m.unit == "t/s"; });
  });
  for (Party& side : sides) {
    for (Measurement& m : side.measurements) {
      per_token(m);
      if (of_models) m.axes["runner"] = runner;
    }
  }
  const std::vector<std::string> keys = identifying_keys(sides);

  Matched matched;
  std::map<Cell, std::string> units;
  std::map<Cell, std::set<std::string>> unusual;  // settings that one side may have left unsaid
  for (const Party& side : sides) {
    for (Measurement m : side.measurements) {
      const Cell cell = cell_of(m, keys);
      const auto [unit, added] = units.emplace(cell, m.unit);
      if (added) matched.cells.push_back(cell);
      if (seconds_in(m.unit) && seconds_in(unit->second)) {
        rescale(m, *seconds_in(m.unit) / *seconds_in(unit->second));
        m.unit = unit->second;
      }
      Arm arm = m.arm(&side == sides.data() ? "base" : "head", cell);
      std::erase_if(arm.settings,
                    [](const auto& fact) { return fact.first != "cpu_info" && fact.first != "gpu_info"; });
      for (const auto& [axis, value] : m.axes) {
        if (std::ranges::count(keys, axis) > 0 || axis == "file" || value.empty()) continue;
        arm.settings[axis] = value;
        if (!is_usual(axis, value)) unusual[cell].insert(axis);
      }
      matched.rounds.push_back({arm.build, std::ssize(matched.rounds), {arm}});
    }
  }
  for (Round& round : matched.rounds) {
    for (const std::string& axis : unusual[round.arms[0].cell])
      round.arms[0].settings.try_emplace(axis, "its default");
  }
  return matched;
}

}  // namespace inferlab::lab
