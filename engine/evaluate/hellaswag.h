// HellaSwag as llama.cpp scores it: the ending with the highest mean log-probability per token is chosen.
#pragma once

#include "engine/evaluate/evaluator.h"

namespace inferlab::engine {

inline constexpr size_t kEndings = 4;

struct TaskText {
  size_t line;  // its first
  std::string_view context;
  size_t answer;
  std::array<std::string_view, kEndings> endings;
};

// Six lines for each task: the context, the right ending's number from 0, and the endings. Lines end in "\n".
std::vector<TaskText> parse_tasks(std::string_view text);

// Up to `count` of them, in the order in which llama.cpp draws them.
std::vector<TaskText> draw_tasks(std::span<const TaskText> tasks, size_t count);

// The tokens of the context with each ending.
struct Task {
  std::array<std::vector<Token>, kEndings> sequences;

  // The tokens that all begin with, short of any one's last. Throws if there are none.
  [[nodiscard]] size_t shared() const;
};

size_t longest_sequence(std::span<const Task> tasks);

// Each ending's mean log-probability per token. The shared tokens run once.
std::array<double, kEndings> score_task(Evaluator& evaluator, const Task& task);

}  // namespace inferlab::engine
