#include "lab/import/reader.h"

#include <fmt/ranges.h>
#include <iconv.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <set>

#include "lab/import/labels.h"
#include "lab/import/logs.h"
#include "lab/import/records.h"
#include "runners/loose_json.h"
#include "runners/pattern.h"

namespace inferlab::lab {
namespace {

using nlohmann::json;

constexpr size_t kLargestText = 256 << 20;
constexpr size_t kLongestLine = 1 << 16;  // outside JSON
constexpr size_t kMostWarnings = 50;

// Without what terminals, web pages and quoting add. Lines keep their numbers.
std::string cleaned(std::string_view text, std::set<size_t>& quoted_lines) {
  static const Pattern line_end(R"(\r+\n|\r)");
  static const Pattern unseen(R"(\xef\xbb\xbf|\xe2\x80\x8b|\x1b\[[0-9;]*[A-Za-z])");
  static const Pattern space(R"(\xc2\xa0|\xe2\x80[\x87\x89\xaf]|&nbsp;)");
  static const Pattern quote(R"((?m)^ *(?:> ?)+)");
  const std::string whole = space.replace(unseen.replace(line_end.replace(text, "\n"), ""), " ");
  size_t line = 1;
  size_t counted = 0;
  for (const Pattern::Match& m : quote.find_all(whole)) {
    line += std::count(whole.begin() + static_cast<ptrdiff_t>(counted),
                       whole.begin() + static_cast<ptrdiff_t>(m.end), '\n');
    counted = m.end;
    quoted_lines.insert(line);
  }
  return quote.replace(whole, "");
}

Record record_of(const json& object) {
  Record record;
  for (const auto& [key, value] : object.items())
    record.add(trim(key), value.is_string() ? trim(value.get<std::string>())
                          : value.is_null() ? ""
                                            : value.dump());
  return record;
}

// Of the lab's own report, in which a cell is the head's.
void read_own_cell(const json& cell, Harvest& harvest) {
  if (cell.at("value").is_null()) return harvest.warn(cell.at("id").get<std::string>() + " has no value");
  Measurement m{cell.at("test"), cell.at("axes"), cell["value"], cell.at("unit")};
  m.axes.try_emplace("runner", "engine");
  m.axes["test"] = m.test;
  m.rate = more_is_better(m.unit);
  m.facts["host"] = cell.at("host");
  if (cell.value("rounds", 0) > 1) m.spread = m.value * cell.value("spread", 0.0);
  harvest.add(std::move(m));
}

// The values are in quotes that nothing escapes, so only a quote before a comma and another value ends one.
Record record_of_insert(const std::string& statement) {
  static const Pattern parts(R"((?is)^INSERT INTO [^(]+\(([^)]*)\)\s*VALUES\s*\((.*)\)\s*;?$)");
  static const Pattern name(R"(\w+)");
  static const Pattern value(R"((?s)\G\s*(?:'(.*?)'|([-+\d.eE]+|NULL))\s*(?:,(?=\s*(?:'|[-\d]|NULL))|$))");
  static const Pattern doubled("''");
  const auto m = parts.find(statement);
  if (!m) throw Error("this INSERT does not name its columns, or breaks off");
  const std::vector<Pattern::Match> names = name.find_all((*m)[1]);
  const std::vector<Pattern::Match> values = value.find_all((*m)[2]);
  if (names.size() != values.size())
    throw Error("this INSERT has {} columns and {} values", names.size(), values.size());
  Record record;
  for (size_t i = 0; i < names.size(); ++i)
    record.add(names[i][0],
               doubled.replace(values[i][1], "'") + (values[i][2] == "NULL" ? "" : values[i][2]));
  return record;
}

class Reader {
 public:
  Reader(std::string_view text, Harvest& harvest) : rest_(text), harvest_(&harvest), logs_(harvest) {}

  void read() {
    static const Pattern json_start(R"(\A[\s\[,]*?(?=\{\s*(?:"|/[/*])))");
    for (size_t& line = harvest_->numbers.line = 1; !rest_.empty(); line = next_line_) {
      const std::string_view text = rest_.substr(0, rest_.find('\n'));
      const size_t brace = text.find_first_not_of(" \t[,");
      if (brace != std::string_view::npos && text[brace] == '{' && json_start.occurs_in(rest_)) {
        read_json(brace);
      } else {
        read_line(take_line());
      }
    }
    harvest_->end_gbench_run();
    logs_.finish();
    std::ranges::stable_sort(harvest_->measurements, {}, &Measurement::line);
    apply_headings(std::move(headings_), harvest_->measurements);
    for (Measurement& m : harvest_->measurements) {
      const auto above = commits_above_.upper_bound(m.line);
      if (m.commit.empty() && above != commits_above_.begin()) m.commit = std::prev(above)->second;
    }
  }

 private:
  std::string take(size_t size) {
    std::string taken(rest_.substr(0, size));
    next_line_ += std::ranges::count(taken, '\n');
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string take_line() {
    std::string line = take(std::min(rest_.find('\n'), rest_.size()) + 1);
    if (line.ends_with('\n')) line.pop_back();
    if (line.size() > kLongestLine)
      throw Error("the line is longer than the limit of {} bytes", kLongestLine);
    return line;
  }

  // An array is read an object at a time, since a crash leaves llama-bench's unclosed.
  void read_json(size_t start) {
    const std::optional<LooseObject> object = leading_object(rest_.substr(start));
    if (!object && harvest_->measurements.empty()) throw Error("the JSON that starts here breaks off");
    if (!object) harvest_->warn("the JSON that starts here breaks off");
    take(object ? start + object->length : rest_.size());
    if (!object) return;
    harvest_->end_gbench_run();
    try {
      read_object(object->value);
    } catch (const json::exception& error) {
      throw Error("a field of the JSON that starts here is missing or of the wrong type ({})", error.what());
    }
  }

  void read_object(const json& object) {
    if (object.contains("benchmarks")) {
      const size_t first = harvest_->measurements.size();
      for (const json& entry : object["benchmarks"])
        harvest_->rows.emplace_back(gbench::read_row(entry)).line = harvest_->numbers.line;
      harvest_->end_gbench_run();
      const json context = object.value("context", json::object());
      for (Measurement& m : std::span(harvest_->measurements).subspan(first)) {
        if (context.contains("host_name")) m.facts["host"] = context["host_name"];
        if (context.contains("commit")) m.commit = context["commit"];
        if (context.contains("date")) m.time = read_time(context["date"]);
      }
    } else if (object.contains("cells") && object.contains("hosts")) {
      for (const json& cell : object["cells"]) read_own_cell(cell, *harvest_);
    } else if (const auto list = object.find("results"); list != object.end() && list->is_array()) {
      for (const json& entry : *list) read_record(record_of(entry), *harvest_);
    } else {
      read_record(record_of(object), *harvest_);
    }
  }

  void read_line(std::string raw) {
    static const Pattern insert(R"((?i)^INSERT INTO )");
    static const Pattern rule(
        R"(^[\s|:+=,;-]*$|^\s*(?:```|~~~)|^(?:\s*</?(?:details|pre|p|br|code)\s*/?>)+$)");
    static const Pattern header_word(
        R"((?i)/s|flops|avg.ts|real.time|value|op.name|mean|n.kv|(?:pp|tg)[- _]?\d)");
    std::string line = trim(raw);
    const bool set_apart = std::exchange(after_gap_, false);
    if (rule.occurs_in(line)) {
      after_gap_ = true;
    } else if (insert.occurs_in(line)) {
      while (!line.ends_with(';') && !rest_.empty() && line.size() < kLongestLine && !insert.occurs_in(rest_))
        line.append(" ").append(trim(take_line()));
      read_record(record_of_insert(trim(line)), *harvest_);
    } else if (logs_.read(line, trim(rest_.substr(0, rest_.find('\n')))) || read_build(line)) {
      return;
    } else if (auto table = header_word.occurs_in(line) ? TableReader::from_header(raw, is_known_header)
                                                        : std::nullopt) {
      harvest_->end_gbench_run();
      table_ = std::move(table);
      table_start_ = harvest_->measurements.size();
      model_.clear();
    } else {
      // A field in quotes may go on for more lines.
      while (table_ && table_->is_csv() && std::ranges::count(raw, '"') % 2 != 0 &&
             raw.size() < kLongestLine && opens_field(raw)) {
        if (rest_.empty()) throw Error("a quotation mark is not closed");
        raw.append("\n").append(take_line());
      }
      const std::string problem = table_ ? read_row(raw) : "no header above it names its columns";
      after_gap_ = problem.empty();
      if (!problem.empty()) pass_over(line, problem, set_apart);
    }
  }

  static bool opens_field(const std::string& line) {
    static const Pattern open(R"((?:^|[,;]) *"(?:[^"]|"")*+$)");
    return open.occurs_in(line);
  }

  // llama-bench prints it after its table. Other tools, and some people, put it before.
  bool read_build(const std::string& line) {
    static const Pattern build(
        R"((?:^|\s)build\s*[:=] (?:([0-9a-f]{7,40}) \((\d+)\)|\d+ \(([0-9a-f]{7,40})\)))");
    const auto m = build.find(line);
    if (!m) return false;
    const std::span table =
        std::span(harvest_->measurements).subspan(std::exchange(table_start_, harvest_->measurements.size()));
    if (!(*m)[3].empty() || !commits_above_.empty() || !table_) {
      commits_above_[harvest_->numbers.line] = (*m)[1] + (*m)[3];
      return true;
    }
    for (Measurement& measurement : table) {
      if (measurement.commit.empty()) measurement.commit = (*m)[1];
      measurement.facts["build_number"] = (*m)[2];
    }
    after_gap_ = true;
    return true;
  }

  // Gives the reason if the line is no row of the table. In CSV, which holds nothing else, that is an error.
  std::string read_row(const std::string& line) {
    Record record = table_->header();
    std::vector<std::string> cells = table_->cells(line);
    while (cells.size() > record.size() && cells.back().empty()) cells.pop_back();
    const auto filled = std::ranges::count_if(cells, [](const std::string& cell) { return !cell.empty(); });
    try {
      if (table_->is_csv()) realign(record, cells);
      // Only where the test's name shows that the cells are in their places may the last ones be missing.
      const bool anchored = !table_->is_csv() && record.has("test") && !record.has("value");
      const bool ragged = record.has("real_time") && cells.size() > 4;  // as Google Benchmark writes counters
      if (cells.size() != record.size() && !anchored && !ragged)
        throw Error("it has {} cells, and the header {}", cells.size(), record.size());
      cells.resize(record.size());
      for (size_t i = 0; i < cells.size(); ++i) record[i].text = cells[i];
      // A cell that spans rows is pasted once.
      const auto model = std::ranges::find(record, "model", &Field::key);
      if (model != record.end() && model->text.empty()) model->text = model_;
      read_record(record, *harvest_);
      if (model != record.end()) model_ = model->text;
      return "";
    } catch (const Error& error) {
      if (table_->is_csv() && 2 * filled > std::ssize(record)) throw;
      return error.what();
    }
  }

  // llama-bench's own manual has an example whose header lacks one of the flags for back ends.
  void realign(Record& header, std::vector<std::string>& cells) {
    const auto first = std::ranges::find(header, "build_number", &Field::key) - header.begin() + 1;
    const auto end = std::ranges::find(header, "cpu_info", &Field::key) - header.begin();
    if (cells.size() != header.size() + 1 || end <= first || end == std::ssize(header)) return;
    if (!std::all_of(cells.begin() + first, cells.begin() + end + 1,
                     [](const std::string& c) { return c == "0" || c == "1"; }))
      return;
    harvest_->warn(
        fmt::format("it has {} values for {} names, so the columns were aligned from the right, and the back "
                    "ends left out",
                    cells.size(), header.size()));
    cells.erase(cells.begin() + first, cells.begin() + end + 1);
    header.erase(header.begin() + first, header.begin() + end);
  }

  void pass_over(const std::string& line, const std::string& problem, bool set_apart) {
    static const Pattern like_a_result(
        R"((?ix)\d\ *(?:\xc2?\xb1|\+/-)\ *\d | \b(?:pp|tg)\ ?\d+\b.*(?:\d[.,]\d|[|\t]) | us/run
        | ^\|?(?:\s*[\d.,]+\s*[|\t]){3} | \d\ [num]?s\s+[\d.]+\ [num]?s)");
    static const Pattern delimited(R"(\d.*[,;]|[,;].*\d)");
    if (like_a_result.occurs_in(line) || (table_ && table_->is_csv() && delimited.occurs_in(line))) {
      harvest_->warn("this looks like a result, and was left out: " + problem);
    } else if (const std::optional<std::string> heading =
                   heading_in(line, set_apart && line.find_first_of("|,;") == std::string::npos)) {
      harvest_->end_gbench_run();
      headings_.push_back({harvest_->numbers.line, *heading});
    }
  }

  std::string_view rest_;
  size_t next_line_ = 1;
  Harvest* harvest_;
  LogReader logs_;
  std::optional<TableReader> table_;
  size_t table_start_ = 0;  // among the measurements
  std::string model_;
  bool after_gap_ = true;
  std::vector<Heading> headings_;
  std::map<size_t, std::string> commits_above_;  // by line
};

// A reply quotes what has been counted already.
void drop_quotations(const std::set<size_t>& quoted_lines, Harvest& harvest) {
  std::set<std::tuple<Settings, double, std::optional<double>>> seen;
  std::erase_if(harvest.measurements, [&](const Measurement& m) {
    if (quoted_lines.empty() || seen.emplace(m.axes, m.value, m.spread).second ||
        !quoted_lines.contains(m.line))
      return false;
    harvest.warnings.emplace_back(m.line, "this quotes an earlier result, which counts once");
    return true;
  });
}

// As PowerShell writes what is redirected.
std::string from_utf16(std::string bytes) {
  std::string text(2 * bytes.size(), '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  return in_left > 1 ? bytes : text.substr(0, text.size() - out_left);
}

}  // namespace

Reading read_results(std::string_view text, const std::string& name) {
  if (text.find('\0') != std::string_view::npos) throw Error("{} is not text; save results as UTF-8", name);
  std::set<size_t> quoted_lines;
  const std::string clean = cleaned(text, quoted_lines);
  Harvest harvest;
  try {
    Reader(clean, harvest).read();
    if (harvest.numbers.settle()) {
      harvest = {harvest.numbers, {}, {}, {}, {}};
      Reader(clean, harvest).read();
    }
  } catch (const Error& error) {
    throw Error("{}:{}: {}", name, harvest.numbers.line, error.what());
  }
  drop_quotations(quoted_lines, harvest);
  for (const Measurement& m : harvest.measurements) {
    if (m.status != Status::ok)
      harvest.warnings.emplace_back(m.line, fmt::format("{} has no figure: {}", m.test, m.message));
  }
  std::ranges::stable_sort(harvest.warnings, {}, &std::pair<size_t, std::string>::first);
  Reading reading{std::move(harvest.measurements), {}};
  std::vector<size_t> more;
  for (const auto& [line, warning] : harvest.warnings) {
    if (reading.warnings.size() < kMostWarnings) {
      reading.warnings.push_back(fmt::format("{}:{}: {}", name, line, warning));
    } else {
      more.push_back(line);
    }
  }
  if (!more.empty())
    reading.warnings.push_back(
        fmt::format("{}: and more of the kind in lines {}", name, fmt::join(more, ", ")));
  if (reading.measurements.empty()) {
    throw Error("{} has no results that the lab can read{}", name,
                reading.warnings.empty() ? "; a table needs its header and at least one row"
                                         : ". " + reading.warnings.front());
  }
  return reading;
}

Reading read_result_file(const std::string& path) {
  std::ifstream in(path == "-" ? "/dev/stdin" : path, std::ios::binary);
  std::string text;
  for (std::string chunk(1 << 16, '\0'); in && text.size() <= kLargestText;)
    text.append(chunk, 0, in.read(chunk.data(), std::ssize(chunk)).gcount());
  if (text.size() > kLargestText)
    throw Error("{} is larger than the limit of {} MiB", path, kLargestText >> 20);
  if (!in.eof()) throw Error("cannot read {}: {}", path, std::strerror(errno));
  return read_results(text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") ? from_utf16(text) : text,
                      path == "-" ? "standard input" : path);
}

}  // namespace inferlab::lab
