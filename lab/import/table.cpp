#include "lab/import/table.h"

#include <csv.h>

#include <algorithm>

#include "runners/choices.h"
#include "runners/pattern.h"

namespace inferlab::lab {
namespace {

using Cells = std::vector<std::string>;

Cells csv_cells(const std::string& line, char delimiter) {
  Cells cells;
  const auto take = [](void* text, size_t size, void* all) {
    static_cast<Cells*>(all)->emplace_back(size == 0 ? "" : static_cast<const char*>(text), size);
  };
  csv_parser parser{};
  csv_init(&parser, 0);
  csv_set_delim(&parser, delimiter);
  csv_set_space_func(&parser, [](unsigned char c) { return c == ' ' ? 1 : 0; });
  csv_parse(&parser, line.data(), line.size(), take, nullptr, &cells);
  csv_fini(&parser, take, nullptr, &cells);
  csv_free(&parser);
  return cells;
}

Cells matches(const Pattern& pattern, const std::string& line) {
  Cells cells;
  for (const Pattern::Match& m : pattern.find_all(line)) cells.push_back(m[0]);
  return cells;
}

// Markdown's emphasis, code and links, and the apostrophe that keeps a spreadsheet from seeing a formula.
std::string plain(const std::string& cell, bool markdown) {
  static const Pattern markup(
      R"(\*\*|`|^([*_]{1,2})(.+)\1$|</?(?:b|i|em|strong|code)>|\[([^\]]*)\]\([^)]*\))");
  static const Pattern guard(R"(^'(?=[-+=@]))");
  return trim((markdown ? markup : guard).replace(trim(cell), markdown ? "$2$3" : ""));
}

}  // namespace

std::string trim(std::string_view text) {
  constexpr std::string_view kBlank = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kBlank)));
  return std::string(text.substr(0, text.find_last_not_of(kBlank) + 1));
}

void Record::add(const std::string& name, std::string text) {
  static const Pattern spaces(" +");
  push_back({name, spaces.replace(lower_case(name), "_"), std::move(text)});
}

bool Record::has(std::string_view key) const { return std::ranges::count(*this, key, &Field::key) > 0; }

std::string Record::text(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) {
    if (const auto field = std::ranges::find(*this, key, &Field::key); field != end()) return field->text;
  }
  return "";
}

std::optional<TableReader> TableReader::from_header(
    const std::string& line, const std::function<bool(const Record&, bool spaced)>& is_known) {
  for (const char delimiter : {'|', '\t', ',', ';', '\0', ' '}) {
    TableReader table(delimiter, delimiter == '|' && trim(line).starts_with('|'));
    for (const std::string& name : table.cells(line)) table.header_.add(name, "");
    while (!table.header_.empty() && table.header_.back().name.empty()) table.header_.pop_back();
    if (table.header_.size() > 1 && is_known(table.header_, delimiter == ' ' || delimiter == '\0'))
      return table;
  }
  return std::nullopt;
}

std::vector<std::string> TableReader::cells(const std::string& line) const {
  static const Pattern phrases(R"(\S+(?: \S+| +(?=\xc2\xb1)\S+ +\S+)*)");
  // A size keeps its unit, a test its depth, a mean its spread, and a header its unit.
  static const Pattern words(R"((?x)[\d.,]+\ +(?:[MG]iB|[MB])(?!\S) | (?:pp|tg)\ ?\d+\S*(?:\ +@\ *d\d+)?
      | [\d.,]+\ *(?:\+/?-|[\x80-\xff?]+)\ *[\d.,]+ | [TS](?:_PP|_TG)?\ (?:t/)?s(?!\S) | \S+)");
  Cells cells;
  if (delimiter_ == '|') {
    const std::string text = trim(line);
    for (size_t start = 0; start < text.size();) {
      size_t end = start;
      while (end < text.size() && (text[end] != '|' || (end > 0 && text[end - 1] == '\\'))) ++end;
      cells.push_back(text.substr(start, end - start));
      start = end + 1;
    }
    // Before the border there is nothing, or the end of a line of the log.
    if (!cells.empty() && (text.starts_with('|') || (bordered_ && cells.size() == header_.size() + 1)))
      cells.erase(cells.begin());
  } else {
    cells = delimiter_ == ' '    ? matches(words, line)
            : delimiter_ == '\0' ? matches(phrases, line)
                                 : csv_cells(line, delimiter_);
  }
  // A name that overflows its column leaves one space, and a model's name has some of its own.
  if (delimiter_ == '\0' && !header_.empty() && cells.size() != header_.size()) cells = matches(words, line);
  const bool spaced = delimiter_ == ' ' || delimiter_ == '\0';
  while (spaced && !header_.empty() && header_.front().key == "model" && cells.size() > header_.size()) {
    cells[0] += " " + cells[1];
    cells.erase(cells.begin() + 1);
  }
  for (std::string& cell : cells) cell = plain(cell, !is_csv());
  return cells;
}

}  // namespace inferlab::lab
