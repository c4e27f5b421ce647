// The commands that read and write other tools' files.
#include "lab/cli/files.h"

#include <algorithm>
#include <fstream>

#include "lab/cli/cells.h"
#include "lab/import/export.h"
#include "lab/import/reader.h"
#include "lab/import/sides.h"
#include "lab/import/stored.h"
#include "lab/report/text.h"
#include "runners/pattern.h"

namespace inferlab::lab {
namespace {

namespace fs = std::filesystem;
using Measurements = std::vector<Measurement>;

// FILE#LABEL, unless a file has that whole name.
std::pair<std::string, std::string> split_label(const std::string& argument) {
  const size_t mark = argument.rfind('#');
  return mark == std::string::npos || fs::exists(argument)
             ? std::pair(argument, std::string())
             : std::pair(argument.substr(0, mark), argument.substr(mark + 1));
}

// On some file systems every file may be executed, so it is the first bytes that tell.
bool is_result_file(const std::string& argument, const Workspace& workspace) {
  std::error_code too_long;
  if (argument == "-") return true;
  if (!fs::exists(argument.substr(0, argument.rfind('#')), too_long) && !fs::exists(argument, too_long))
    return false;
  const std::string path = split_label(argument).first;
  if (fs::is_directory(path) ||
      (workspace.repository() != nullptr && workspace.repository()->find_commit(path)))
    return false;
  std::string start(4, ' ');
  if (fs::is_regular_file(path)) std::ifstream(path).read(start.data(), std::ssize(start));
  return !start.starts_with("#!") && start != "\177ELF";
}

// On each host, the build that stands for the side.
Measurements stored_side(const std::string& argument, const std::string& only_host, Workspace& workspace) {
  const Side side = workspace.resolver().side(argument);
  const std::string program = side.path.empty() ? "" : workspace.built(side).build.id;
  Measurements all;
  for (const Host& host : workspace.store() != nullptr ? workspace.store()->hosts() : std::vector<Host>{}) {
    const std::optional<Build> build = workspace.stored_build(host, side, program);
    if (!build || (!only_host.empty() && host.name != only_host)) continue;
    std::ranges::move(stored_measurements(*workspace.store(), host, *build, side.run),
                      std::back_inserter(all));
  }
  if (all.empty()) throw Error("{} has no stored results; lab run --build measures it", side.label);
  return all;
}

Party read_party(const std::string& argument, Workspace& workspace, std::vector<std::string>& notes) {
  if (!is_result_file(argument, workspace)) return {argument, stored_side(argument, "", workspace)};
  const auto [path, label] = split_label(argument);
  Reading reading = read_result_file(path);
  std::ranges::copy_if(reading.warnings, std::back_inserter(notes),
                       [&](const std::string& note) { return std::ranges::count(notes, note) == 0; });
  if (!label.empty()) return choose_side(reading.measurements, path, label);
  return {path, std::move(reading.measurements)};
}

// Averaging a file's commits, or its two sides, would give a figure of neither.
void check_one_side(const Party& party) {
  std::map<Cell, std::string> sources;
  for (const Measurement& m : party.measurements) {
    const std::string source = !m.commit.empty() ? m.commit : m.label;
    const std::string& first = sources.emplace(m.cell(), source).first->second;
    if (first != source)
      throw Error(R"({0} has {1} for both "{2}" and "{3}"; pick one, as in {0}#{2})", party.label, m.test,
                  first, source);
  }
}

Measurements whole_store(const Options& options, const Store& store) {
  Measurements all;
  for (const Host& host : store.hosts()) {
    if (!options.host.empty() && host.name != options.host) continue;
    for (const Build& build : store.builds(host.id))
      std::ranges::move(stored_measurements(store, host, build, ""), std::back_inserter(all));
  }
  return all;
}

}  // namespace

bool names_result_files(const Options& options, const Workspace& workspace) {
  const std::string runner = workspace.resolver().runners[1];
  return (runner.empty() || !find_runner(runner).takes_command_lines()) &&
         std::ranges::any_of(options.sides,
                             [&](const std::string& side) { return is_result_file(side, workspace); });
}

Report compare_files(const Options& options, Workspace& workspace) {
  if (options.dry_run || options.axes.size() > options.axes.count("runner")) {
    throw Error(
        "result files have their own cells; pick some with --only, or list them with lab import --dry-run");
  }
  Report report;
  std::array<Party, 2> sides{read_party(options.sides.front(), workspace, report.notes)};
  if (options.sides.size() == 1) {
    sides = split_sides(sides[0].measurements, sides[0].label);
  } else {
    sides[1] = read_party(options.sides.back(), workspace, report.notes);
    for (const Party& side : sides) check_one_side(side);
  }
  report.base = sides[0].label;
  report.head = sides[1].label;
  Host host;
  host.name = "another machine";
  const Settings& facts = sides[1].measurements.front().facts;
  if (facts.contains("host")) host.name = facts.at("host");
  for (const char* key : {"gpu_info", "cpu_info"}) {
    if (facts.contains(key)) host.cpu_model = facts.at(key);
  }

  const Matched matched = match_sides(std::move(sides));
  Question question = workspace.question(host);
  question.base = [](const Round& /*round*/, const Arm& arm) { return arm.build == "base"; };
  question.head = [](const Round& /*round*/, const Arm& arm) { return arm.build == "head"; };
  report.hosts.push_back(
      {host, {}, {}, {}, judge(matched.rounds, pick_cells(options, matched.cells), question)});
  if (std::ranges::none_of(report.hosts[0].comparison.cells,
                           [](const CellResult& r) { return (r.base && r.head) || blocks(*r.verdict); })) {
    throw Error("{} and {} have no result in common; the first has {}, and the second {}", report.base,
                report.head, matched.rounds.front().arms[0].cell.id(),
                matched.rounds.back().arms[0].cell.id());
  }
  return report;
}

int import_command(const Options& options) {
  Workspace workspace(options);
  if (workspace.format().imported == nullptr) throw Error("use --format term, md, json or csv here");
  Imported imported;
  std::vector<Measurements> files;
  std::map<std::string, std::string> commits;  // in full, where this repository has them
  const auto in_full = [&](const std::string& commit, bool any_revision) {
    static const Pattern short_hash("^[0-9a-f]{7,39}$");
    const auto [entry, added] = commits.emplace(commit, commit);
    if (added && workspace.repository() != nullptr && (any_revision || short_hash.occurs_in(commit))) {
      entry->second = workspace.repository()->find_commit(commit).value_or(commit);
    }
    return entry->second;
  };
  for (const std::string& path : options.files) {
    Reading reading = read_result_file(path);
    std::ranges::move(reading.warnings, std::back_inserter(imported.notes));
    for (Measurement& m : reading.measurements) {
      if (!options.host.empty()) m.facts["host"] = options.host;
      if (m.status == Status::ok) imported.measurements.push_back(m);
      m.commit = m.commit.empty() && !options.commit.empty() ? in_full(options.commit, true)
                                                             : in_full(m.commit, false);
    }
    files.push_back(std::move(reading.measurements));
  }
  if (!options.dry_run) {
    Batch all;
    const std::string now = begin_run(workspace.host(), "").started;
    for (const Measurements& measurements : files) {
      Batch batch = batch_of(measurements, options.command, now);
      std::ranges::move(batch.hosts, std::back_inserter(all.hosts));
      std::ranges::move(batch.builds, std::back_inserter(all.builds));
      std::ranges::move(batch.runs, std::back_inserter(all.runs));
      std::ranges::move(batch.rounds, std::back_inserter(all.rounds));
    }
    imported.added = workspace.keep(all);
    if (all.runs.size() == 1) workspace.say("stored as run " + all.runs[0].id.substr(0, 8));
  }
  for (const std::string& note :
       options.format == "json" || options.format == "csv" ? imported.notes : std::vector<std::string>{})
    workspace.say(printable(note));
  fmt::print("{}", workspace.format().imported(imported));
  return 0;
}

int export_command(const Options& options) {
  const ExportFormat& format = find_export_format(options.format);
  Workspace workspace(options);
  if (workspace.store() == nullptr) throw Error("there is no store at {}", workspace.store_path());
  Measurements all = options.sides.empty() ? whole_store(options, *workspace.store()) : Measurements{};
  for (const std::string& side : options.sides)
    std::ranges::move(stored_side(side, options.host, workspace), std::back_inserter(all));
  std::erase_if(all, [&](const Measurement& m) { return !is_chosen(options, m.cell()); });
  const size_t unfit = std::erase_if(all, std::not_fn(format.holds));
  if (all.empty()) throw Error("there are no such results that {} can hold", format.name);
  if (unfit > 0)
    workspace.say(fmt::format("left out {} that {} cannot hold", plural(unfit, "result"), format.name));
  std::ranges::stable_sort(all, {}, &Measurement::time);
  if (format.one_build) {
    const auto source = [](const Measurement& m) { return std::pair(m.commit, m.facts.at("host")); };
    const Measurement latest = *std::ranges::max_element(all, {}, &Measurement::time);
    if (std::erase_if(all, [&](const Measurement& m) { return source(m) != source(latest); }) > 0) {
      workspace.say(fmt::format(
          "{} holds one build on one host, so this is the latest alone; name a side and a --host for another",
          format.name));
    }
  }
  fmt::print("{}", format.write(all));
  return 0;
}

}  // namespace inferlab::lab
