// What can be measured. A runner tells the lab which cells make sense and what they read, and how the workers
// that do the measuring are started.
#pragma once

#include <functional>
#include <span>

#include "runners/generator.h"

namespace inferlab::lab {

struct RunnerContext {
  Generator generator;
  std::map<std::string, std::filesystem::path> models;  // real ones, by the name that cells use
  // What real models are evaluated on, by the axis that names it in a cell: "text" or "tasks".
  std::map<std::string, std::filesystem::path> texts = {};
};

// An outside subject, as it lies on this host.
struct Site {
  std::filesystem::path path;  // a program or a folder
  std::string command;         // in place of that
  std::vector<std::string> figures;
  std::filesystem::path cache;
  std::filesystem::path programs;  // where the lab is installed
  Seconds timeout;
};

// A resident worker pairs more closely than whole invocations do, but both sides have to go the same way.
struct Ways {
  using Start = std::function<std::unique_ptr<Worker>(Seconds timeout)>;

  Start resident;
  Start invoked;
  std::string obstacle = {};  // why there is no resident worker, where users would expect one
};

struct Runner {
  // For a subject that is not one of this project's workers.
  struct Outside {
    Ways (*attach)(const Site& site);
    // These two are null if its sides are command lines.
    bool (*recognises)(const std::filesystem::path& path) = nullptr;
    bool (*needs)(const std::filesystem::path& file) = nullptr;  // of what a build leaves, libraries aside
  };

  std::string name;
  // The axis that says what is measured. If there is none, the subject lists its own cells, and the next four
  // are left empty too.
  std::string subject = {};
  // Checks a value of the subject, the type, the test or a setting, and returns it as cells spell it.
  std::string (*spell)(const std::string& axis, const std::string& value, RunnerContext& context) = nullptr;
  // Fills in what follows from the other axes, and throws if they do not go together.
  void (*complete)(Cell& cell, RunnerContext& context) = nullptr;
  Input (*input)(const Cell& cell, RunnerContext& context) = nullptr;
  std::vector<std::string> settings = {};  // further axes
  std::optional<Outside> outside = {};

  [[nodiscard]] std::string program() const { return "lab-worker-" + name; }
  [[nodiscard]] bool lists_its_cells() const { return subject.empty(); }
  [[nodiscard]] bool takes_command_lines() const { return outside && outside->recognises == nullptr; }
};

std::span<const Runner> runners();
// Those whose workers a build of this project makes.
std::span<const Runner> own_runners();
const Runner& find_runner(const std::string& name);

// For Runner::spell: a test of one of these kinds, such as "pp".
std::string spell_test(const std::string& value, const std::vector<std::string>& kinds);
std::string spell_number(const std::string& text, std::string_view axis, size_t least, size_t most);

}  // namespace inferlab::lab
