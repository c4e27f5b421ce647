#include "lab/report/quality.h"

#include <fmt/format.h>

#include <algorithm>

#include "lab/measure/quality.h"
#include "lab/report/text.h"

namespace inferlab::lab {
namespace {

std::string label(const Cell& cell) {
  std::string text = cell["type"];
  for (const char* axis : {"activations", "kv", "isa", "backend", "route"}) {
    if (cell.axes().contains(axis)) text += fmt::format(" {}={}", axis, cell[axis]);
  }
  return text;
}

std::string heading(const CellResult* result) {
  const Cell& cell = result->cell;
  return cell["test"] + (cell.axes().contains("threads") ? " t" + cell["threads"] : "");
}

// A test that only one form ran compares nothing.
std::vector<std::string> shared_tests(std::span<const Quality> qualities, const HostReport& host) {
  std::map<std::string, size_t> forms;
  std::vector<std::string> shared;
  for (const Quality& quality : qualities) {
    for (const CellResult* result : speeds_of(quality, host)) {
      if (++forms[heading(result)] == 2) shared.push_back(heading(result));
    }
  }
  return shared;
}

Section make_section(std::span<const Quality> qualities, const HostReport& host) {
  const Quality& first = qualities.front();
  const std::string text = first.cell["text"];
  Section section;
  section.title = "speed against quality: " + first.cell["model"];
  section.facts = {text.empty()
                       ? fmt::format("{} seeded tokens, which show the rounding and not the skill; give "
                                     "a real model a text with -f",
                                     first.scores.tokens)
                       : fmt::format("{} tokens of {}", first.scores.tokens, text)};
  const std::vector<std::string> tests = shared_tests(qualities, host);
  std::vector<std::string>& header = section.others.header = {"form", "size"};
  header.insert(header.end(), tests.begin(), tests.end());
  header.insert(header.end(), {"perplexity", "KL divergence", "top-1 flips"});
  for (const Quality& quality : qualities) {
    std::vector<std::string> row{label(quality.cell), byte_size(quality.bytes)};
    const std::vector<const CellResult*> speeds = speeds_of(quality, host);
    for (const std::string& test : tests) {
      const auto found = std::ranges::find(speeds, test, heading);
      row.push_back(found == speeds.end() ? "" : head_speed(**found));
    }
    const Scores& s = quality.scores;
    const bool is_reference = quality.cell == quality.reference;
    row.insert(row.end(), {fmt::format("{:.3f} +/- {:.3f}", s.perplexity, s.perplexity_error),
                           is_reference ? "reference" : fmt::format("{:.5f}", s.divergence),
                           is_reference ? "" : fmt::format("{:.1f}%", 100 * s.flips)});
    section.others.rows.push_back(std::move(row));
  }
  return section;
}

}  // namespace

std::vector<const CellResult*> speeds_of(const Quality& quality, const HostReport& host) {
  std::vector<const CellResult*> results;
  for (const CellResult& result : host.comparison.cells) {
    if (result.head && form_of(result.cell) == form_of(quality.cell)) results.push_back(&result);
  }
  return results;
}

std::vector<Section> quality_sections(const HostReport& host) {
  std::map<Cell, std::vector<Quality>> by_reference;
  for (const Quality& quality : host.qualities) by_reference[quality.reference].push_back(quality);
  std::vector<Section> sections;
  sections.reserve(by_reference.size());
  for (const auto& [reference, qualities] : by_reference) sections.push_back(make_section(qualities, host));
  return sections;
}

}  // namespace inferlab::lab
