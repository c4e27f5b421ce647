#include "lab/import/numbers.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <charconv>

#include "runners/choices.h"
#include "runners/pattern.h"

namespace inferlab::lab {
namespace {

int month_named(const std::string& name) {
  const size_t place =
      std::string_view("jan feb mar apr may jun jul aug sep oct nov dec").find(lower_case(name.substr(0, 3)));
  return place == std::string_view::npos ? 0 : static_cast<int>(place / 4 + 1);
}

std::chrono::year_month_day read_date(const std::string& text) {
  static const Pattern iso(R"(^(\d{4})[-/.](\d\d?)[-/.](\d\d?)$|^(\d{4})(\d\d)(\d\d)$)");
  static const Pattern numbered(R"(^(\d\d?)([-/.])(\d\d?)[-/.](\d{4})$)");
  static const Pattern named(
      R"(^(?:[A-Za-z]{3,9},? )??(?:(\d\d?)[- ]([A-Za-z]{3,9})|([A-Za-z]{3,9})\.? (\d\d?)),?[- ](\d{4})$)");
  const auto date = [](const std::string& year, int month, int day) {
    return std::chrono::year(std::stoi(year)) / month / day;
  };
  if (const auto m = iso.find(text))
    return date((*m)[1] + (*m)[4], std::stoi((*m)[2] + (*m)[5]), std::stoi((*m)[3] + (*m)[6]));
  if (const auto m = named.find(text))
    return date((*m)[5], month_named((*m)[2] + (*m)[3]), std::stoi((*m)[1] + (*m)[4]));
  const auto m = numbered.find(text);
  if (!m) return date("0", 0, 0);
  const int first = std::stoi((*m)[1]);
  const int second = std::stoi((*m)[3]);
  if ((*m)[2] == "." || first > 12 || first == second) return date((*m)[4], second, first);
  if (second > 12) return date((*m)[4], first, second);
  throw Error("the date \"{}\" could have the day or the month first; write it as 2025-03-21", text);
}

}  // namespace

std::optional<double> Numbers::number(const std::string& text) {
  static const Pattern plain(R"(^\d*([.,]?)\d+(?:[eE][-+]?\d+)?$)");
  static const Pattern grouped(R"(^[1-9]\d{0,2}([., '])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d+)?$)");
  const auto groups = grouped.find(text);
  const auto simple = plain.find(text);
  if (!groups && !simple) return std::nullopt;
  std::string mark = groups ? (*groups)[2] : (*simple)[1];
  if (groups && simple) {
    std::optional<Doubt>& doubt = (*simple)[1] == "," ? comma_doubt_ : point_doubt_;
    if (!doubt) doubt = {line, text};
    mark = std::string(1, decimal_mark_.value_or('.'));
  } else {
    saw_point_ |= mark == "." || (groups && (*groups)[1] == ",");
    saw_comma_ |= mark == "," || (groups && (*groups)[1] == ".");
    saw_point_groups_ |= groups && (*groups)[1] == ".";
  }
  std::string digits;
  for (const char c : text) {
    if (mark.starts_with(c)) digits += '.';
    if (std::string_view("., '").find(c) == std::string_view::npos) digits += c;
  }
  double value = 0;
  const bool fits =
      std::from_chars(digits.data(), digits.data() + digits.size(), value).ec == std::errc() && value < 1e25;
  return fits ? std::optional(value) : std::nullopt;
}

std::optional<Figure> Numbers::figure(const std::string& text) {
  // The sign may have been through any encoding. An arrow or a dash stands between two results instead.
  static const Pattern parts(R"((?x)^(?:~|\xe2\x89\x88|\+)?\ *
      ((?&number))
      (?:(?:\ *(?:\+\ ?/?\ ?-|&\#?\w+;|\?+|(?!\xe2[\x80\x86\x87])[\x80-\xff]+)\ *|(?<=[.,]\d\d)\ +) ((?&number)))?
      \ *(?:t/s)?\ *(?:\([^()]*\))?$
      (?(DEFINE)(?<number>\d{1,3}(?:[\ ']\d{3})+(?:[.,]\d+)?|[\d.,]*\d(?:[eE][-+]?\d+)?)))");
  const auto m = parts.find(text);
  const std::optional<double> value = m ? number((*m)[1]) : std::nullopt;
  if (!value) return std::nullopt;
  if ((*m)[2].empty()) return Figure{*value, {}};
  const std::optional<double> spread = number((*m)[2]);
  return spread ? std::optional(Figure{*value, spread}) : std::nullopt;
}

bool Numbers::settle() {
  if (decimal_mark_) return false;
  const bool commas = saw_comma_ && !saw_point_;
  const std::optional<Doubt>& doubt = comma_doubt_ && saw_comma_ == saw_point_ ? comma_doubt_
                                      : commas && !saw_point_groups_           ? point_doubt_
                                                                               : std::nullopt;
  if (doubt) {
    line = doubt->line;
    throw Error(
        "\"{}\" could have decimals or thousands, and the other numbers do not tell; write numbers as 1234.5",
        doubt->text);
  }
  decimal_mark_ = commas ? ',' : '.';
  return commas && (comma_doubt_ || point_doubt_);
}

std::string read_time(const std::string& text) {
  static const Pattern since_epoch(R"(^(\d{9,10})(?:\d{3}|\.\d+)?$)");
  static const Pattern parts(
      R"((?i)^(.+?)(?:(?:T|,? +)(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? ?([AP]M)? ?(?:Z|UTC|GMT|([-+])(\d\d):?(\d\d)?)?)?$)");
  std::time_t seconds = 0;
  if (const auto m = since_epoch.find(text)) {
    seconds = std::stoll((*m)[1]);
  } else {
    const Pattern::Match p = parts.find(text).value_or(Pattern::Match{std::vector<std::string>(9), 0});
    const auto part = [&](size_t i) { return p[i].empty() ? 0 : std::stoi(p[i]); };
    const std::chrono::year_month_day date = read_date(p[1]);
    if (!date.ok() || part(2) > 23 || part(3) > 59 || part(4) > 60)
      throw Error("\"{}\" is not a time; write it as 2025-03-21T10:11:53Z", text);
    const int hour = p[5].empty() ? part(2) : part(2) % 12 + (lower_case(p[5]) == "pm" ? 12 : 0);
    const int zone = (p[6] == "-" ? -1 : 1) * (60 * part(7) + part(8));
    seconds = std::time_t{86400} * std::chrono::sys_days(date).time_since_epoch().count() +
              60 * (60 * hour + part(3) - zone) + part(4);
  }
  return fmt::format("{:%FT%TZ}", fmt::gmtime(seconds));
}

}  // namespace inferlab::lab
