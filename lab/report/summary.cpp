#include "lab/report/summary.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "lab/explain/causes.h"
#include "lab/explain/kinship.h"
#include "lab/report/quality.h"
#include "lab/report/text.h"

namespace inferlab::lab {
namespace {

using Results = std::vector<const CellResult*>;

std::string speed(const CellResult& r) {
  const std::optional<Measured>& latest = r.head ? r.head : r.base;
  if (!latest) return "";
  const std::string now = r.head ? figure(r.head->value()) : "none";
  return fmt::format("{}{} {}", r.base ? figure(r.base->value()) + " -> " : "", now, latest->workload.unit);
}

std::string resolved(const CellResult& r) {
  if (!r.head) return "";
  const Settings& s = r.head->settings;
  return s.contains("isa") && s.contains("threads") ? fmt::format("{} x{}", s.at("isa"), s.at("threads"))
                                                    : "";
}

Table changes_table(const Results& results) {
  Table table{{"cell", "base -> head", "change [99% interval]"}, {}};
  for (const CellResult* r : results) {
    table.rows.push_back({r->cell.id(), speed(*r), r->estimate ? describe(*r->estimate) : ""});
  }
  return table;
}

Table speeds_table(const Results& results) {
  Table table{
      {"cell", "speed", "spread", "GFLOPS", "GB/s", "share of its limit", "ran on", "against the baseline"},
      {}};
  for (const CellResult* r : results) {
    if (!r->head) continue;
    const Measured& m = *r->head;
    const auto rate = [&](double amount) { return amount > 0 ? figure(amount / m.seconds / 1e9) : ""; };
    const auto limit = m.nearest_limit();
    const std::string verdict(r->verdict ? name(*r->verdict) : "");
    table.rows.push_back(
        {r->cell.id(), head_speed(*r), m.rounds > 1 ? fmt::format("{:.1f}%", 100 * m.spread) : "",
         rate(m.workload.flops), rate(m.workload.bytes),
         limit ? fmt::format("{:.0f}% of {}", 100 * limit->second, limit->first) : "", resolved(*r),
         r->estimate ? fmt::format("{}: {}", verdict, describe(*r->estimate)) : verdict});
  }
  return table;
}

// Drops the columns that no row fills.
Table trimmed(Table table) {
  for (size_t column = table.header.size(); column-- > 1;) {
    if (std::ranges::any_of(table.rows, [&](const auto& row) { return !row[column].empty(); })) continue;
    table.header.erase(table.header.begin() + static_cast<ptrdiff_t>(column));
    for (auto& row : table.rows) row.erase(row.begin() + static_cast<ptrdiff_t>(column));
  }
  return table;
}

std::vector<std::string> cause_lines(const CellResult& r, const HostReport& host) {
  std::vector<std::string> lines;
  for (const Cause& cause : explain(r, host.base, host.head)) {
    lines.push_back(cause.text(r.by_time == Verdict::regressed));
  }
  if (!r.note.empty() && r.verdict != Verdict::pass) {
    lines.insert(r.verdict == Verdict::wrong ? lines.begin() : lines.end(), r.note);
  }
  return lines;
}

// The causes in the words of the cell that moved most; then, briefly, the changes that only the others show.
Group make_group(Verdict verdict, Results results, const HostReport& host, const Report& report) {
  constexpr size_t kMostCauses = 8;
  std::ranges::stable_sort(results, std::greater{},
                           [](const CellResult* r) { return r->estimate ? std::abs(r->estimate->mean) : 0; });
  const std::string what = verdict == Verdict::pass ? "changed without moving" : std::string(name(verdict));
  const std::string kin = kinship(results, host.comparison.cells);
  Group group{verdict,
              fmt::format("{} {}{}", plural(results.size(), "cell"), what, kin.empty() ? "" : ": " + kin),
              trimmed(changes_table(results)), cause_lines(*results.front(), host), ""};
  std::set<std::string> told;
  for (const CellResult* r : results) {
    const std::vector<Cause> causes = explain(*r, host.base, host.head);
    for (size_t i = 0; i < causes.size() && (i == 0 || r == results.front()); ++i) {
      if (told.insert(causes[i].subject).second && r != results.front()) {
        group.causes.push_back(causes[i].text(r->by_time == Verdict::regressed));
      }
    }
  }
  if (group.causes.size() > kMostCauses) {
    group.causes[kMostCauses - 1] =
        fmt::format("and {} more; --format json has each cell's", group.causes.size() - kMostCauses + 1);
    group.causes.resize(kMostCauses);
  }
  if (verdict == Verdict::regressed || verdict == Verdict::improved) {
    std::ranges::copy(circumstances(*results.front()), std::back_inserter(group.causes));
  }
  if (!report.again.empty() && verdict <= Verdict::improved) {
    group.again = report.again + " --only " + shell_word(results.front()->cell.id());
  }
  return group;
}

std::vector<std::string> build_facts(const HostReport& host) {
  if (!host.head || host.head->compiler.empty()) return {};
  std::vector<std::string> facts{fmt::format("built with {} {}", host.head->compiler, host.head->flags)};
  if (host.base && !host.base->compiler.empty() &&
      (host.base->compiler != host.head->compiler || host.base->flags != host.head->flags)) {
    facts.push_back(
        fmt::format("the base was built differently: {} {}", host.base->compiler, host.base->flags));
  }
  return facts;
}

// What cells of one verdict must share to be told together. Notes with figures in them would part every cell.
std::string family(const CellResult& result, const std::vector<Cause>& causes) {
  if (!causes.empty()) return causes.front().family;
  return (result.paired && result.estimate) || result.verdict == Verdict::wrong ? "" : result.note;
}

Section make_section(const HostReport& host, const Report& report) {
  Section section;
  section.facts = describe(host.host);
  section.title = fmt::format("{}: {}", host.host.name, section.facts.front());
  section.facts.erase(section.facts.begin());
  if (host.run) section.facts.push_back(describe(*host.run));
  std::ranges::copy(build_facts(host), std::back_inserter(section.facts));

  std::map<std::pair<Verdict, std::string>, Results> groups;
  std::map<std::string, size_t> notes;
  Results all;
  Results unchanged;
  for (const CellResult& r : host.comparison.cells) {
    all.push_back(&r);
    const std::vector<Cause> causes = explain(r, host.base, host.head);
    const Verdict verdict = r.verdict.value_or(Verdict::pass);
    if (verdict == Verdict::pass && !r.note.empty()) ++notes[r.note];
    if (r.head && !is_checked(r.head->metrics) && r.note.empty() &&
        !r.cell["model"].append(r.cell["kernel"]).empty()) {
      ++notes["the output has no reference to be checked against"];
    }
    if (r.head && r.head->metrics.contains(kAlone)) {
      ++notes
          ["both sides did not fit in memory at once, so whole processes took turns, which is less precise"];
    }
    if (verdict == Verdict::pass && causes.empty()) {
      unchanged.push_back(&r);
    } else if (verdict != Verdict::added || report.kind != Report::Kind::run) {
      groups[{verdict, family(r, causes)}].push_back(&r);
    }
  }
  for (const auto& [key, results] : groups) {
    section.groups.push_back(make_group(key.first, results, host, report));
  }
  std::ranges::stable_sort(section.groups, {}, [](const Group& group) {
    return std::pair(group.verdict, -std::ssize(group.table.rows));
  });
  for (const auto& [note, count] : notes) {
    section.notes.push_back(fmt::format("{}: {}", plural(count, "cell"), note));
  }
  if (const auto& pooled = host.comparison.pooled) {
    section.notes.push_back(fmt::format("the cells that did not move, taken together: {}, {}",
                                        name(pooled->verdict), describe(pooled->estimate)));
    if (blocks(pooled->verdict) && !report.again.empty()) section.notes.push_back("again: " + report.again);
  }
  section.others = trimmed(report.kind == Report::Kind::run ? speeds_table(all) : changes_table(unchanged));
  if (report.kind != Report::Kind::run) section.folded = plural(unchanged.size(), "cell") + " unchanged";
  return section;
}

std::string headline(const Report& report, Verdict verdict) {
  std::map<Verdict, size_t> counts;
  size_t total = 0;
  size_t hosts = 0;
  bool only_time = true;
  std::string pooled_note;
  for (const HostReport& host : report.hosts) {
    const auto& pooled = host.comparison.pooled;
    for (const CellResult& r : host.comparison.cells) ++counts[r.verdict.value_or(Verdict::pass)];
    total += host.comparison.cells.size();
    only_time &=
        std::ranges::all_of(host.comparison.cells, [](const CellResult& r) { return r.excesses.empty(); });
    const bool by_pool = pooled && pooled->verdict == verdict && verdict != Verdict::pass;
    hosts += by_pool || std::ranges::count(host.comparison.cells, verdict, &CellResult::verdict) > 0 ? 1 : 0;
    if (by_pool) {
      pooled_note = fmt::format("the cells together {} ({})", name(verdict), describe(pooled->estimate));
    }
  }
  const std::map<Verdict, std::string_view> words{
      {Verdict::regressed, only_time ? "slower" : "regressed"},
      {Verdict::improved, "faster"},
      {Verdict::pass, report.base.empty() ? "measured" : "unchanged"}};
  std::vector<std::string> parts;
  if (!pooled_note.empty() && !counts.contains(verdict)) parts.push_back(pooled_note);
  for (const auto& [kind, count] : counts) {
    const std::string_view word = words.contains(kind) ? words.at(kind) : name(kind);
    parts.push_back(parts.empty() ? fmt::format("{} of {} {}", count, plural(total, "cell"), word)
                                  : fmt::format("{} {}", count, word));
  }
  if (report.hosts.size() > 1) {
    parts.front() += fmt::format(
        " on {}{} hosts", verdict == Verdict::pass ? "" : fmt::format("{} of ", hosts), report.hosts.size());
  }
  return fmt::format("{} ({}{})", fmt::join(parts, ", "), report.base.empty() ? "" : report.base + " .. ",
                     report.head);
}

}  // namespace

std::string head_speed(const CellResult& result) {
  return result.head ? fmt::format("{} {}", figure(result.head->value()), result.head->workload.unit) : "";
}

std::string cause_line(const CellResult& result, const HostReport& host) {
  const std::vector<std::string> lines = cause_lines(result, host);
  return lines.empty() ? result.note : fmt::to_string(fmt::join(lines, ". "));
}

Summary summarize(const Calibration& calibration) {
  Section section;
  section.title = fmt::format("{}: {}", calibration.host.name, describe(calibration.host).front());
  section.others.header = {"planted", "threshold", "blocked", "inconclusive", "median time", "longest"};
  for (const Series& s : calibration.series) {
    const auto of_all = [&](size_t count) { return fmt::format("{} of {}", count, s.trials.size()); };
    section.others.rows.push_back(
        {s.planted > 0 ? fmt::format("{:g}% in one cell", 100 * s.planted) : "nothing",
         fmt::format("{:g}%", 100 * s.threshold), of_all(s.blocked()), of_all(s.inconclusive()),
         figure(s.median_seconds()) + " s", figure(s.longest_seconds()) + " s"});
    for (const Trial& trial : s.trials) {
      if (s.planted > 0 ? blocks(trial.verdict) : trial.verdict > Verdict::inconclusive) continue;
      section.notes.push_back(fmt::format(
          "{:g}% planted, {}: {}", 100 * s.planted, name(trial.verdict),
          trial.cells.empty() ? "the cells together" : fmt::to_string(fmt::join(trial.cells, ", "))));
    }
  }
  return {"CALIBRATED",
          Verdict::pass,
          fmt::format("{} of {} against itself, {}", plural(calibration.cells, "cell"), calibration.build,
                      calibration.relinked ? "relinked for every round" : "which cannot be relinked"),
          {section},
          {}};
}

Summary summarize(const Imported& imported) {
  Section section;
  section.title = "in the order of the input";
  section.others.header = {"cell", "result", "side", "line"};
  for (const Measurement& m : imported.measurements) {
    const std::optional<double> spread = m.spread ? m.spread : m.error;
    section.others.rows.push_back(
        {m.cell().id(), fmt::format("{:.7g}{} {}", m.value, spread ? " +/- " + figure(*spread) : "", m.unit),
         m.label.empty() ? m.commit : m.label, std::to_string(m.line)});
  }
  section.others = trimmed(section.others);
  const std::string count = plural(imported.measurements.size(), "result");
  return {imported.added ? "IMPORTED" : "READ",
          Verdict::pass,
          imported.added ? fmt::format("{}, {} new", count, *imported.added) : count,
          {section},
          imported.notes};
}

Summary summarize(const Report& report) {
  const Verdict verdict = report.verdict().value_or(Verdict::pass);
  Summary summary{std::string(name(verdict)), verdict, headline(report, verdict), {}, {}};
  if (!report.verdict()) summary.answer = "stored";
  if (blocks(verdict) && report.kind == Report::Kind::gate) summary.answer = "blocked";
  std::ranges::transform(summary.answer, summary.answer.begin(),
                         [](unsigned char c) { return std::toupper(c); });
  for (const HostReport& host : report.hosts) {
    summary.sections.push_back(make_section(host, report));
    std::ranges::move(quality_sections(host), std::back_inserter(summary.sections));
  }
  for (const Finding& finding : report.findings) {
    summary.notes.push_back(fmt::format("finding ({}): {}", finding.rule, finding.message));
  }
  std::ranges::copy(report.notes, std::back_inserter(summary.notes));
  return summary;
}

}  // namespace inferlab::lab
