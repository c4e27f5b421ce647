#include "runners/engine/runner.h"

#include "results-schema/error.h"
#include "runners/choices.h"

namespace inferlab::lab {
namespace {

// A real model's name, or a shape with an optional number of layers.
std::string spell_model(const std::string& value, RunnerContext& context) {
  if (context.models.contains(value)) return value;
  const auto& shapes = context.generator.names().shapes;
  std::string shape = lower_case(value.substr(0, value.find(':')));
  if (!shapes.contains(shape)) {
    std::vector<std::string> choices = keys(context.models);
    for (const auto& [name, layers] : shapes) choices.push_back(name);
    throw Error("{}. No file or folder has that name either", unknown_name("model", value, choices));
  }
  const std::string suffix = value.substr(shape.size());
  if (suffix.empty() || suffix == fmt::format(":{}", shapes.at(shape))) return shape;
  for (size_t layers = 1; layers < shapes.at(shape); ++layers) {
    if (suffix == fmt::format(":{}", layers)) return shape + suffix;
  }
  throw Error("\"{}\" should end in a number of layers from 1 to {}", value, shapes.at(shape));
}

std::string spell(const std::string& axis, const std::string& value, RunnerContext& context) {
  if (axis == "model") return spell_model(value, context);
  if (axis == "test") return spell_test(value, {"pp", "tg", "load", "ttft", "sample"});
  check_choice("type", lower_case(value), context.generator.names().types);
  return lower_case(value);
}

// Only a GGUF file has a type of its own, and only prompts and generation have a depth.
void complete(Cell& cell, RunnerContext& context) {
  const auto real = context.models.find(cell["model"]);
  const bool is_file = real != context.models.end() && !std::filesystem::is_directory(real->second);
  if (!is_file && !cell.axes().contains("type")) cell.set("type", "q4_k_m");
  const std::string test = cell["test"];
  if (!test.starts_with("pp") && !test.starts_with("tg")) cell.set("test", test.substr(0, test.find('@')));
}

Input input(const Cell& cell, RunnerContext& context) {
  const auto real = context.models.find(cell["model"]);
  if (real == context.models.end()) return context.generator.synthesize(cell["model"], cell["type"]);
  if (cell.axes().contains("type")) return context.generator.convert(real->second, cell["type"]);
  return context.generator.inspect(real->second);
}

}  // namespace

Runner engine_runner() { return {"engine", "model", spell, complete, input}; }

}  // namespace inferlab::lab
