#include "lab/measure/quality.h"

#include <fmt/format.h>

#include <algorithm>

#include "runners/engine/runner.h"
#include "runners/temporary.h"

namespace inferlab::lab {
namespace {

Assignment as_perplexity(Cell form, RunnerContext& context) {
  // Seeded tokens show only the rounding, which a few of them do as well as many.
  const bool has_text = context.texts.contains("text") && context.models.contains(form["model"]);
  form.set("test", has_text ? "ppl512" : "ppl128");
  engine_runner().complete(form, context);
  return {form, engine_runner().input(form, context)};
}

}  // namespace

Cell form_of(Cell cell) {
  for (const char* axis : {"test", "threads", "text", "tasks"}) cell.set(axis, "");
  return cell;
}

std::vector<Contest> contests(std::span<const Cell> cells, RunnerContext& context) {
  std::map<std::string, std::vector<Cell>> by_model;
  for (const Cell& cell : cells) {
    if (cell["runner"] != "engine" || !uses_the_cache(cell)) continue;
    std::vector<Cell>& forms = by_model[cell["model"]];
    if (std::ranges::count(forms, form_of(cell)) == 0) forms.push_back(form_of(cell));
  }
  const auto types = [](const Cell& form) {
    return std::tuple(form["type"], form["activations"], form["kv"]);
  };
  std::vector<Contest> all;
  for (auto& [model, forms] : by_model) {
    if (std::ranges::count(forms, types(forms.front()), types) == std::ssize(forms)) continue;
    const Cell reference = most_precise(forms, context);
    std::erase(forms, reference);
    Contest& contest = all.emplace_back(Contest{as_perplexity(reference, context)});
    for (const Cell& form : forms) contest.push_back(as_perplexity(form, context));
  }
  return all;
}

std::vector<Quality> measure_quality(const Contender& build, const Contest& contest,
                                     const std::filesystem::path& scratch, std::vector<std::string>& notes) {
  std::filesystem::create_directories(scratch);
  const Temporary predictions(scratch);
  std::vector<Quality> results;
  for (const auto& [cell, input] : contest) {
    const bool is_reference = results.empty();
    try {
      const Scores scores = build.start(cell, 0)->quality(cell, input, predictions.path, is_reference);
      results.push_back(
          {build.build, cell, contest.front().cell, input.hash, static_cast<int64_t>(input.bytes), scores});
    } catch (const WorkerFailure& failure) {
      if (is_reference || failure.status != Status::unsupported) {
        notes.push_back(fmt::format("no figures of quality for {}: {}",
                                    is_reference ? cell["model"] : cell.id(), failure.what()));
      }
      if (is_reference) break;
    }
  }
  return results;
}

}  // namespace inferlab::lab
