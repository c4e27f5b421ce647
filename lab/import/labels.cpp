#include "lab/import/labels.h"

#include <algorithm>
#include <set>

#include "lab/import/table.h"
#include "runners/pattern.h"

namespace inferlab::lab {
namespace {

const Pattern& side_word() {
  static const Pattern pattern(
      R"((?i)(?<![\w/.-])(?:(master|main|mainline|base|baseline|before|old|upstream|trunk|original)|(pr|after|new|patched|head|this (?:branch|patch|change)))(?![\w/-]|\.\w))");
  return pattern;
}

}  // namespace

int side_rank(const std::string& label) {
  const std::vector<Pattern::Match> words = side_word().find_all(label);
  const auto bases = std::ranges::count_if(words, [](const Pattern::Match& m) { return !m[1].empty(); });
  return bases == 0 ? (words.empty() ? 0 : 1) : bases == std::ssize(words) ? -1 : 0;
}

std::optional<std::string> heading_in(const std::string& line, bool set_apart) {
  static const Pattern markup(R"(<[^<>]*>|[*`|\t]|^[\s#=_+-]+|[\s#=_:.,;-]+$)");
  static const Pattern short_phrase(R"(^[\w(][^\s:=]*(?: [^\s:=]+){0,3}$)");
  static const Pattern log_line(R"(^\s*(?:```|~~~|\$ |\./|[\w.]+: +\S))");
  constexpr size_t kLongest = 160;
  if (line.size() > kLongest || log_line.occurs_in(line)) return std::nullopt;
  const std::string text = trim(markup.replace(trim(markup.replace(line, "")), ""));
  const bool names_side = side_rank(text) != 0;
  if (short_phrase.occurs_in(text)) return names_side || set_apart ? std::optional(text) : std::nullopt;
  // Of a sentence such as "This is what I get on master:", the one word.
  const bool introduces =
      trim(line).ends_with(':') || line.starts_with('#') || line.find("<summary>") != std::string::npos;
  return names_side && introduces ? std::optional((*side_word().find(text))[0]) : std::nullopt;
}

void apply_headings(std::vector<Heading> headings, std::vector<Measurement>& measurements) {
  // Where both sides are named, other headings only divide them.
  std::set<int> ranks;
  for (const Heading& heading : headings) ranks.insert(side_rank(heading.text));
  if (ranks.contains(-1) && ranks.contains(1))
    std::erase_if(headings, [](const Heading& h) { return side_rank(h.text) == 0; });
  std::string label;
  auto next = headings.begin();
  for (Measurement& m : measurements) {
    for (bool named = false; next != headings.end() && next->line < m.line; ++next) {
      if (!named || side_rank(next->text) != 0) label = next->text;
      named |= side_rank(next->text) != 0;
    }
    if (m.label.empty()) m.label = label;
  }
}

}  // namespace inferlab::lab
