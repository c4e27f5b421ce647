// What can be measured. A runner tells the lab which cells make sense and what they read; its worker, built
// from each revision, does the measuring.
#pragma once

#include <span>

#include "runners/generator.h"

namespace inferlab::lab {

struct RunnerContext {
  Generator generator;
  std::map<std::string, std::filesystem::path> models;  // real ones, by the name that cells use
};

struct Runner {
  std::string name;     // its worker is the program lab-worker-NAME
  std::string subject;  // the axis that says what is measured
  // Checks a value of the subject, type or test axis, and returns it as cells spell it.
  std::string (*spell)(const std::string& axis, const std::string& value, RunnerContext& context);
  // Fills in what follows from the other axes, and throws if they do not go together.
  void (*complete)(Cell& cell, RunnerContext& context);
  Input (*input)(const Cell& cell, RunnerContext& context);

  [[nodiscard]] std::string program() const { return "lab-worker-" + name; }
};

std::span<const Runner> runners();
const Runner& find_runner(const std::string& name);

// For Runner::spell: a test of one of these kinds, such as "pp".
std::string spell_test(const std::string& value, const std::vector<std::string>& kinds);

}  // namespace inferlab::lab
