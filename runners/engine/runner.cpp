#include "runners/engine/runner.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <fstream>

#include "results-schema/error.h"
#include "runners/choices.h"
#include "runners/protocol/names.h"

namespace inferlab::lab {
namespace {

TestName test_of(const Cell& cell) { return TestName::parse(cell["test"]).value_or(TestName{}); }

bool runs_chunks(const TestName& test) {
  return test.kind == "ppl" || test.kind == "kld" || test.kind == "imatrix";
}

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
  if (axis == "test") {
    return spell_test(value,
                      {"pp", "tg", "np", "load", "ttft", "sample", "ppl", "kld", "hellaswag", "imatrix"});
  }
  if (axis != "type") return spell_setting(axis, value, context);
  check_choice("type", lower_case(value), context.generator.names().types);
  return lower_case(value);
}

// Only a GGUF file has a type of its own, and only prompts and generation have a depth. A text means nothing
// to generated weights.
void complete(Cell& cell, RunnerContext& context) {
  const auto real = context.models.find(cell["model"]);
  const bool is_file = real != context.models.end() && !std::filesystem::is_directory(real->second);
  if (!is_file && !cell.axes().contains("type")) cell.set("type", "q4_k_m");
  TestName test = test_of(cell);
  if (test.kind != "pp" && test.kind != "tg" && test.kind != "np") test.depth = 0;
  cell.set("test", test.text());
  if (!uses_the_cache(cell)) cell.set("kv", "");
  for (const char* axis : {"activations", "route"}) {
    if (test.kind == "sample") cell.set(axis, "");
  }
  if (runs_chunks(test) && test.tokens < kShortestChunk) {
    throw Error("the chunks of {} should have at least {} tokens", test.text(), kShortestChunk);
  }
  const auto text = context.texts.find(runs_chunks(test) ? "text" : test.kind == "hellaswag" ? "tasks" : "");
  if (real != context.models.end() && text != context.texts.end())
    cell.set(text->first, text->second.filename());
}

Input model_file(const Cell& cell, RunnerContext& context) {
  const auto real = context.models.find(cell["model"]);
  if (real == context.models.end()) return context.generator.synthesize(cell["model"], cell["type"]);
  if (cell.axes().contains("type")) return context.generator.convert(real->second, cell["type"]);
  return context.generator.inspect(real->second);
}

Input input(const Cell& cell, RunnerContext& context) {
  Input model = model_file(cell, context);
  const std::string size = std::to_string(test_of(cell).tokens);
  if (cell.axes().contains("tasks")) {
    return context.generator.with_tokens(
        model, {"-f", context.texts.at("tasks"), "--hellaswag", "--hellaswag-tasks", size});
  }
  if (!cell.axes().contains("text")) return model;
  return context.generator.with_tokens(
      model, {"-f", context.texts.at("text"), "-c", size, "--chunks", std::to_string(kQualityChunks)});
}

// The narrowest type that holds a Hugging Face folder's weights exactly.
std::string own_type(const std::filesystem::path& folder) {
  const auto config = nlohmann::json::parse(std::ifstream(folder / "config.json"), nullptr, false);
  for (const char* key : {"dtype", "torch_dtype"}) {
    if (config.contains(key) && config[key] == "bfloat16") return "bf16";
    if (config.contains(key) && config[key] == "float16") return "f16";
  }
  return "f32";
}

}  // namespace

Runner engine_runner() { return {"engine", "model", spell, complete, input, {"activations", "kv", "route"}}; }

std::string spell_setting(const std::string& axis, const std::string& value, RunnerContext& context) {
  const Generator::Names& names = context.generator.names();
  if (axis == "kv") check_choice("KV type", lower_case(value), names.kv_types);
  if (axis == "activations") check_choice("activation type", lower_case(value), names.activations);
  if (axis == "route") check_choice("route", lower_case(value), names.routes);
  return lower_case(value);
}

bool uses_the_cache(const Cell& cell) { return cell["test"] != "load" && test_of(cell).kind != "sample"; }

Cell most_precise(std::span<const Cell> forms, RunnerContext& context) {
  Cell best({{"model", forms.front()["model"]}, {"activations", "f32"}, {"kv", "f32"}});
  const auto real = context.models.find(best["model"]);
  if (real == context.models.end()) {
    // Of two as large, f16 has more digits than bf16.
    const auto rank = [&](const Cell& form) {
      return std::pair(model_file(form, context).bytes, form["type"]);
    };
    best.set("type", std::ranges::max(forms, {}, rank)["type"]);
  } else if (std::filesystem::is_directory(real->second)) {
    best.set("type", own_type(real->second));
  }
  return best;
}

}  // namespace inferlab::lab
