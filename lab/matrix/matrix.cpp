#include "lab/matrix/matrix.h"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "results-schema/error.h"
#include "runners/choices.h"

namespace inferlab::lab {
namespace {

namespace fs = std::filesystem;
using Spelled = std::map<std::string, std::vector<std::string>>;

bool glob(const std::string& pattern, const std::string& text) {
  return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}
bool has_wildcard(std::string_view text) { return text.find_first_of("*?[") != std::string_view::npos; }

// A model that is given by its path takes its name from it, so that cells mean the same on every host.
std::string name_model(const AxisValue& value, RunnerContext& context) {
  const std::string shape = value.text.substr(0, value.text.find(':'));
  if (context.models.contains(value.text) || context.generator.names().shapes.contains(shape)) {
    return value.text;
  }
  fs::path path = (value.base / value.text).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  if (!fs::exists(path)) {
    if (value.text.find('/') == std::string::npos && path.extension() != ".gguf") return value.text;
    throw Error("the model {} does not exist", path.string());
  }
  // A Hugging Face cache keeps a model in models--OWNER--NAME/snapshots/COMMIT.
  const bool snapshot = path.parent_path().filename() == "snapshots";
  std::string name = snapshot                      ? path.parent_path().parent_path().filename()
                     : path.extension() == ".gguf" ? path.stem()
                                                   : path.filename();
  if (const size_t dashes = name.rfind("--"); snapshot && dashes != std::string::npos) {
    name.erase(0, dashes + 2);
  }
  if (context.generator.names().shapes.contains(name)) name += ".file";  // never the generated model's cell
  if (const auto [known, added] = context.models.emplace(name, path);
      !added && !fs::equivalent(known->second, path)) {
    throw Error("{} and {} would both be called {}; name them under [models]", known->second.string(),
                path.string(), name);
  }
  return name;
}

std::string spell(const Runner& runner, const std::string& axis, const AxisValue& value,
                  RunnerContext& context) try {
  std::string lower = lower_case(value.text);
  if (axis == "runner") return find_runner(lower).name;
  if (runner.lists_its_cells())
    throw Error("the {} runner lists its own cells; pick among them with --only", runner.name);
  if (std::ranges::count(runner.settings, axis) > 0) return runner.spell(axis, value.text, context);
  if (axis == "depth") return spell_number(lower, axis, 0, 1 << 20);
  if (axis == "threads") return lower == "default" ? lower : spell_number(lower, axis, 1, 1024);
  if (axis == "isa" || axis == "backend") {
    std::vector<std::string> choices =
        axis == "isa" ? context.generator.names().isas : context.generator.names().backends;
    if (axis == "isa") choices.emplace_back("auto");
    check_choice(axis, lower, choices);
    return lower;
  }
  if (axis != runner.subject && axis != "type" && axis != "test") {
    throw Error("the {} runner has no {} axis", runner.name, axis);
  }
  return runner.spell(axis, axis == "model" ? name_model(value, context) : value.text, context);
} catch (const Error& error) {
  throw Error("{}: {}", value.origin, error.what());
}

Spelled spell_all(const Runner& runner, const AxisValues& axes, bool patterns, RunnerContext& context) {
  Spelled spelled;
  for (const auto& [axis, values] : axes) {
    for (const AxisValue& value : values) {
      spelled[axis].push_back(patterns && has_wildcard(value.text) ? value.text
                                                                   : spell(runner, axis, value, context));
    }
  }
  return spelled;
}

// Unless the block says, the subject axis that it uses tells which runner it means.
const Runner& runner_of(const AxisValues& axes, RunnerContext& context) {
  if (const auto named = axes.find("runner"); named != axes.end()) {
    if (named->second.size() > 1) {
      throw Error("{}: give each runner a [[matrix]] block of its own", named->second[1].origin);
    }
    return find_runner(spell(runners().front(), "runner", named->second.front(), context));
  }
  const auto implied =
      std::ranges::find_if(runners(), [&](const Runner& r) { return axes.contains(r.subject); });
  return implied == runners().end() ? runners().front() : *implied;
}

// A test that is written with no depth matches at every depth.
bool excluded(const Spelled& entry, const Cell& cell) {
  const std::string test = cell["test"];
  const size_t at = test.find("@d");
  return std::ranges::all_of(entry, [&](const auto& condition) {
    const auto& [axis, patterns] = condition;
    const std::string value = axis != "depth"           ? cell[axis]
                              : at == std::string::npos ? "0"
                                                        : test.substr(at + 2);
    return std::ranges::any_of(patterns, [&, is_test = axis == "test"](const std::string& pattern) {
      return glob(pattern, value) || (is_test && glob(pattern, test.substr(0, at)));
    });
  });
}

std::vector<Settings> combinations(const Spelled& axes) {
  std::vector<Settings> all{{}};
  for (const std::string& axis : axis_names()) {
    if (!axes.contains(axis)) continue;
    if (all.size() * axes.at(axis).size() > kMostCells) {
      throw Error("the matrix has more than {} cells", kMostCells);
    }
    std::vector<Settings> longer;
    for (const Settings& partial : all) {
      for (const std::string& value : axes.at(axis)) longer.emplace_back(partial)[axis] = value;
    }
    all = std::move(longer);
  }
  return all;
}

Cell make_cell(const Runner& runner, Settings axes, RunnerContext& context) {
  for (const std::string& needed : {runner.subject, std::string("test")}) {
    if (!axes.contains(needed)) throw Error("the {} runner needs a {}", runner.name, needed);
  }
  if (const auto depth = axes.extract("depth"); depth && depth.mapped() != "0" && axes["test"] != "load") {
    if (axes["test"].find('@') != std::string::npos) {
      throw Error("the test {} has a depth already", axes["test"]);
    }
    axes["test"] = runner.spell("test", axes["test"] + "@d" + depth.mapped(), context);
  }
  axes["runner"] = runner.name;
  Cell cell(axes);
  runner.complete(cell, context);
  return cell;
}

std::vector<Cell> expand(const std::string& origin, const AxisValues& axes,
                         std::span<const AxisValues> exclude, RunnerContext& context) {
  const Runner& runner = runner_of(axes, context);
  const Spelled spelled = spell_all(runner, axes, false, context);
  if (runner.lists_its_cells()) return {};
  std::vector<Spelled> exclusions;
  for (const AxisValues& entry : exclude) exclusions.push_back(spell_all(runner, entry, true, context));
  std::vector<Cell> cells;
  try {
    for (const Settings& combination : combinations(spelled)) {
      cells.push_back(make_cell(runner, combination, context));
    }
  } catch (const Error& error) {
    throw Error("{}: {}", origin, error.what());
  }
  std::erase_if(cells, [&](const Cell& cell) {
    return std::ranges::any_of(exclusions, [&](const Spelled& entry) { return excluded(entry, cell); });
  });
  return cells;
}

}  // namespace

// Also the order in which cells are listed: the last axis varies fastest.
const std::vector<std::string>& axis_names() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all{"runner", "model", "kernel", "type", "isa", "backend", "threads"};
    for (const Runner& runner : runners()) {
      std::ranges::copy_if(runner.settings, std::back_inserter(all),
                           [&](const std::string& axis) { return std::ranges::count(all, axis) == 0; });
    }
    all.insert(all.end(), {"depth", "test"});
    return all;
  }();
  return names;
}

std::vector<Cell> expand(std::span<const Block> blocks, RunnerContext& context) {
  std::vector<Cell> cells;
  std::set<Cell> seen;
  const auto add = [&](const std::vector<Cell>& more) {
    std::ranges::copy_if(more, std::back_inserter(cells),
                         [&](const Cell& cell) { return seen.insert(cell).second; });
    if (cells.size() > kMostCells) throw Error("the matrix has more than {} cells", kMostCells);
  };
  for (const Block& block : blocks) {
    if (!block.axes.empty() || block.include.empty()) {
      add(expand(block.origin, block.axes, block.exclude, context));
    }
    for (AxisValues entry : block.include) {
      const std::string origin = entry.begin()->second.front().origin;
      entry.insert(block.axes.begin(), block.axes.end());
      add(expand(origin, entry, {}, context));
    }
  }
  return cells;
}

bool matches(const std::string& pattern, const Cell& cell) {
  const std::string id = cell.id();
  return ("/" + id + "/").find("/" + pattern + "/") != std::string::npos ||
         (has_wildcard(pattern) && glob(pattern, id));
}

}  // namespace inferlab::lab
