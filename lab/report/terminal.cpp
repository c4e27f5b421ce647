#include <fmt/format.h>

#include "lab/report/summary.h"
#include "lab/report/text.h"

namespace inferlab::lab {
namespace {

std::string painted(const std::string& text, Verdict verdict, const Style& style) {
  const int colour = blocks(verdict)              ? 31
                     : verdict <= Verdict::waived ? 33
                     : verdict <= Verdict::pass   ? 32
                                                  : 39;
  return style.colour ? fmt::format("\x1b[1;{}m{}\x1b[0m", colour, text) : text;
}

std::string lines(const std::vector<std::string>& texts, std::string_view indent) {
  std::string out;
  for (const std::string& text : texts) out += fmt::format("{}{}\n", indent, printable(text));
  return out;
}

std::string columns(std::vector<std::vector<std::string>> rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string out;
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) line += fmt::format("  {:{}}", printable(row[i]), widths[i]);
    out += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return out;
}

std::string section_text(const Section& section, const Style& style) {
  std::string out = fmt::format("\n{}\n{}", printable(section.title), lines(section.facts, "  "));
  for (const Group& group : section.groups) {
    out += fmt::format("\n{}\n{}{}", painted(printable(group.title), group.verdict, style),
                       columns(group.table.rows), lines(group.causes, "    "));
    if (!group.again.empty()) out += lines({"again: " + group.again}, "    ");
  }
  if (!section.others.rows.empty()) {
    const bool shown = section.folded.empty() || style.verbose;
    out += section.folded.empty()
               ? "\n"
               : fmt::format("\n{}{}\n", section.folded, shown ? "" : " (--verbose lists them)");
    std::vector<std::vector<std::string>> rows = section.others.rows;
    rows.insert(rows.begin(), section.others.header);
    if (shown) out += columns(rows);
  }
  return out + (section.notes.empty() ? "" : "\n") + lines(section.notes, "");
}

std::string summary_text(const Summary& summary, const Style& style) {
  std::string out =
      fmt::format("{}  {}\n", painted(summary.answer, summary.tone, style), printable(summary.headline));
  for (const Section& section : summary.sections) out += section_text(section, style);
  return out + (summary.notes.empty() ? "" : "\n") + lines(summary.notes, "");
}

std::string host_text(const Host& host, const Settings& facts) {
  std::string out = fmt::format("{} (hardware class {})\n{}", printable(host.name), host.hardware_class,
                                lines(describe(host), "  "));
  for (const auto& [key, value] : facts) out += lines({fmt::format("{}: {}", key, value)}, "  ");
  return out;
}

std::string cells_text(std::span<const Cell> cells) {
  std::string out;
  for (const Cell& cell : cells) out += printable(cell.id()) + '\n';
  return out;
}

}  // namespace

OutputFormat terminal_format() {
  return {"term",
          [](const Report& report, const Style& style) { return summary_text(summarize(report), style); },
          host_text,
          cells_text,
          [](const Calibration& calibration) { return summary_text(summarize(calibration), {}); },
          [](const Imported& imported) { return summary_text(summarize(imported), {}); }};
}

}  // namespace inferlab::lab
