// Tables, however their cells are set apart: Markdown, tabs, CSV, or what a web page leaves of them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace inferlab::lab {

struct Field {
  std::string name;  // as written
  std::string key;   // in lower case, with _ for spaces
  std::string text;
};

// A row of a table, an object of JSON or an INSERT of SQL.
struct Record : std::vector<Field> {
  void add(const std::string& name, std::string text);
  [[nodiscard]] bool has(std::string_view key) const;
  // Of the first of these keys that it has; empty if none.
  [[nodiscard]] std::string text(std::initializer_list<std::string_view> keys) const;
};

class TableReader {
 public:
  // If the line is a header that `is_known` accepts under some delimiter.
  static std::optional<TableReader> from_header(
      const std::string& line, const std::function<bool(const Record&, bool spaced)>& is_known);

  [[nodiscard]] std::vector<std::string> cells(const std::string& line) const;
  [[nodiscard]] const Record& header() const { return header_; }
  [[nodiscard]] bool is_csv() const { return delimiter_ == ',' || delimiter_ == ';'; }

 private:
  TableReader(char delimiter, bool bordered) : delimiter_(delimiter), bordered_(bordered) {}

  char delimiter_;  // a space for any white space, and 0 for two spaces or more
  bool bordered_;   // rows begin with the delimiter
  Record header_;
};

std::string trim(std::string_view text);

}  // namespace inferlab::lab
