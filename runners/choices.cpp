#include "runners/choices.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "results-schema/error.h"

namespace inferlab::lab {
namespace {

// Insertions, deletions, substitutions and swaps of neighbours.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector d(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        d[i][j] = i + j;
        continue;
      }
      d[i][j] =
          std::min({d[i - 1][j] + 1, d[i][j - 1] + 1, d[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        d[i][j] = std::min(d[i][j], d[i - 2][j - 2] + 1);
      }
    }
  }
  return d.back().back();
}

}  // namespace

std::string lower_case(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
  return text;
}

std::string unknown_name(std::string_view what, std::string_view name, std::span<const std::string> choices) {
  constexpr size_t kLongestName = 200;
  constexpr size_t kMostListed = 16;
  name = name.substr(0, kLongestName);
  const std::string typed = lower_case(std::string(name));
  std::string hint;
  size_t best = 2 + name.size() / 3;
  for (const std::string& choice : choices) {
    // "origin/master" is as good a guess for "master" as any slip of one letter.
    const size_t distance = choice.ends_with("/" + typed) ? 1 : edit_distance(typed, lower_case(choice));
    if (distance < best) {
      best = distance;
      hint = fmt::format("; did you mean \"{}\"?", choice);
    }
  }
  const bool listed = !choices.empty() && choices.size() <= kMostListed;
  return fmt::format("unknown {} \"{}\"{}{}", what, name, hint,
                     listed ? fmt::format(" (choices: {})", fmt::join(choices, ", ")) : "");
}

void check_choice(std::string_view what, std::string_view name, std::span<const std::string> choices) {
  if (std::ranges::find(choices, name) == choices.end()) throw Error("{}", unknown_name(what, name, choices));
}

}  // namespace inferlab::lab
