#include <fmt/format.h>

#include <algorithm>

#include "lab/report/summary.h"
#include "lab/report/text.h"

namespace inferlab::lab {
namespace {

// Names of branches, hosts and models, and workers' messages, must not become markup, links or mentions.
std::string escaped(const std::string& text) {
  std::string out;
  for (const char c : printable(text)) {
    if (std::string_view(R"(\`*_[]<>|#~&!$)").find(c) != std::string_view::npos) out += '\\';
    if (c == '/' && out.ends_with(':')) out += "&#8203;";
    out += c;
    if (c == '@' || c == '#') out += "&#8203;";
  }
  return out;
}

// A code span, fenced with more backticks than the text has in all.
std::string code(const std::string& text) {
  const std::string fence(std::ranges::count(text, '`') + 1, '`');
  const std::string_view pad = fence.size() > 1 ? " " : "";
  return fmt::format("{0}{1}{2}{1}{0}", fence, pad, printable(text));
}

std::string bullets(const std::vector<std::string>& texts) {
  std::string out = texts.empty() ? "" : "\n";
  for (const std::string& text : texts) out += fmt::format("- {}\n", escaped(text));
  return out;
}

std::string table_text(const Table& table) {
  const auto row_text = [](const std::vector<std::string>& row, bool has_id) {
    std::string out = "|";
    for (const std::string& cell : row) {
      // A pipe would end the table's cell even inside a code span.
      const bool as_code = has_id && out.size() == 1 && cell.find('|') == std::string::npos;
      out += fmt::format(" {} |", as_code ? code(cell) : escaped(cell));
    }
    return out + '\n';
  };
  std::string out = '\n' + row_text(table.header, false) +
                    row_text(std::vector<std::string>(table.header.size(), "---"), false);
  for (const auto& row : table.rows) out += row_text(row, true);
  return out;
}

std::string section_text(const Section& section) {
  std::string out = fmt::format("\n### {}\n", escaped(section.title));
  for (const Group& group : section.groups) {
    out +=
        fmt::format("\n**{}**\n{}{}", escaped(group.title), table_text(group.table), bullets(group.causes));
    if (!group.again.empty()) out += fmt::format("\nAgain: {}\n", code(group.again));
  }
  if (!section.others.rows.empty()) {
    const std::string table = table_text(section.others);
    out += section.folded.empty()
               ? table
               : fmt::format("\n<details><summary>{}</summary>\n{}\n</details>\n", section.folded, table);
  }
  std::vector<std::string> notes = section.notes;
  notes.insert(notes.end(), section.facts.begin(), section.facts.end());
  return out + bullets(notes);
}

std::string summary_text(const Summary& summary) {
  std::string out = fmt::format("## {}: {}\n", summary.answer, escaped(summary.headline));
  for (const Section& section : summary.sections) out += section_text(section);
  for (const std::string& note : summary.notes) out += fmt::format("\n{}\n", escaped(note));
  return out;
}

std::string host_text(const Host& host, const Settings& facts) {
  std::vector<std::string> lines = describe(host);
  for (const auto& [key, value] : facts) lines.push_back(fmt::format("{}: {}", key, value));
  return fmt::format("## {} (hardware class {})\n{}", escaped(host.name), code(host.hardware_class),
                     bullets(lines));
}

std::string cells_text(std::span<const Cell> cells) {
  std::string out;
  for (const Cell& cell : cells) out += fmt::format("- {}\n", code(cell.id()));
  return out;
}

}  // namespace

OutputFormat markdown_format() {
  return {"md",
          [](const Report& report, const Style& /*style*/) { return summary_text(summarize(report)); },
          host_text,
          cells_text,
          [](const Calibration& calibration) { return summary_text(summarize(calibration)); },
          [](const Imported& imported) { return summary_text(summarize(imported)); }};
}

}  // namespace inferlab::lab
