#include "engine/evaluate/hellaswag.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "engine/error.h"

namespace inferlab::engine {
namespace {

constexpr size_t kMostTasks = 100'000;  // drawing them takes quadratic time
constexpr std::string_view kBlanks = " \t\n";
constexpr std::string_view kLayout =
    "a task is six lines: the context, the right ending's number from 0 to 3, and four endings";

std::string_view without_trailing_blanks(std::string_view text) {
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

}  // namespace

std::vector<TaskText> parse_tasks(std::string_view text) {
  size_t number = 0;
  const auto next_line = [&] {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    ++number;
    return without_trailing_blanks(line);
  };
  const auto filled_line = [&] {
    if (text.empty()) throw Error("the last task is cut short after line {}; {}", number, kLayout);
    const std::string_view line = next_line();
    if (line.empty()) throw Error("line {} is empty; {}", number, kLayout);
    return line;
  };
  text = without_trailing_blanks(text);
  std::vector<TaskText> tasks;
  while (!text.empty()) {
    const std::string_view context = next_line();
    if (context.empty()) continue;
    if (tasks.size() == kMostTasks) throw Error("there are more than {} tasks", kMostTasks);
    TaskText& task = tasks.emplace_back(TaskText{number, context, 0, {}});
    const std::string_view answer = filled_line();
    task.answer = static_cast<size_t>(answer.back() - '0');
    if (answer.find_first_not_of(kBlanks) + 1 != answer.size() || task.answer >= kEndings) {
      throw Error("line {} is \"{:.40}\"; {}", number, answer, kLayout);
    }
    for (std::string_view& ending : task.endings) ending = filled_line();
  }
  if (tasks.empty()) throw Error("there are no tasks; {}", kLayout);
  return tasks;
}

std::vector<TaskText> draw_tasks(std::span<const TaskText> tasks, size_t count) {
  std::vector<uint32_t> left(tasks.size());
  std::iota(left.begin(), left.end(), 0);
  std::mt19937 random(1);  // NOLINT(cert-msc*): llama.cpp's order
  std::vector<TaskText> drawn;
  while (drawn.size() < count && !left.empty()) {
    const size_t place = std::uniform_int_distribution<size_t>(0, left.size() - 1)(random);
    drawn.push_back(tasks[left[place]]);
    left.erase(left.begin() + static_cast<ptrdiff_t>(place));
  }
  return drawn;
}

size_t Task::shared() const {
  size_t count = SIZE_MAX;
  for (const std::vector<Token>& sequence : sequences) {
    const auto same =
        static_cast<size_t>(std::ranges::mismatch(sequence, sequences[0]).in1 - sequence.begin());
    count = std::min({count, same, std::max<size_t>(sequence.size(), 1) - 1});
  }
  if (count == 0) throw Error("the task's context has no token of its own");
  return count;
}

size_t longest_sequence(std::span<const Task> tasks) {
  size_t longest = 0;
  for (const Task& task : tasks) {
    for (const std::vector<Token>& sequence : task.sequences) longest = std::max(longest, sequence.size());
  }
  return longest;
}

std::array<double, kEndings> score_task(Evaluator& evaluator, const Task& task) {
  const size_t shared = task.shared();
  std::array<double, kEndings> scores{};
  for (size_t e = 0; e < kEndings; ++e) {
    const std::span tokens(task.sequences[e]);
    // The first ending goes in one batch with the shared tokens, whose last row predicts every first token.
    if (e == 0) {
      evaluator.start(0, tokens, shared - 1, tokens.subspan(shared));
    } else {
      evaluator.start(shared, tokens.subspan(shared), 0, tokens.subspan(shared + 1));
    }
    while (const std::optional<Predictions> predictions = evaluator.next()) {
      for (const float score : predictions->log_probabilities) scores[e] += score;
      if (e > 0 || predictions->first > 0) continue;
      const auto [logits, log_total] = predictions->row(0);
      for (size_t other = 1; other < kEndings; ++other)
        scores[other] = logits[task.sequences[other][shared]] - log_total;
    }
    scores[e] /= static_cast<double>(tokens.size() - shared);
  }
  return scores;
}

}  // namespace inferlab::engine
