#include "runners/llama-cpp/runner.h"

#include <algorithm>
#include <fstream>

#include "results-schema/error.h"
#include "runners/choices.h"
#include "runners/engine/runner.h"
#include "runners/hash.h"
#include "runners/llama-cpp/bench.h"
#include "runners/llama-cpp/installation.h"
#include "runners/llama-cpp/settings.h"
#include "runners/protocol/names.h"

namespace inferlab::lab {
namespace {

std::string spell(const std::string& axis, const std::string& value, RunnerContext& context) {
  if (axis == "model" || axis == "type") return engine_runner().spell(axis, value, context);
  if (axis == "test") return spell_test(value, {"pp", "tg", "sample"});
  std::string lower = lower_case(value);
  if (lower == "default" || lower == "auto") return "";
  if (axis == "backend") {
    check_choice(axis, lower,
                 std::vector<std::string>{"cpu", "blas", "cuda", "rocm", "vulkan", "sycl", "opencl"});
    return lower;
  }
  switch (std::ranges::find(kLlamaSettings, axis, &LlamaSetting::axis)->kind) {
    case LlamaSetting::Kind::count:
      return spell_number(lower, axis, axis == "n_gpu_layers" ? 0 : 1, 1 << 20);
    case LlamaSetting::Kind::type:
      check_choice(axis, lower,
                   std::vector<std::string>{"f32", "f16", "bf16", "q8_0", "q6_0", "q5_1", "q5_0", "q4_1",
                                            "q4_0", "iq4_nl"});
      return lower;
    case LlamaSetting::Kind::flag:
      break;
  }
  check_choice(axis, lower, std::vector<std::string>{"1", "on", "true", "0", "off", "false"});
  return lower == "1" || lower == "on" || lower == "true" ? "1" : "0";
}

void complete(Cell& cell, RunnerContext& context) {
  engine_runner().complete(cell, context);
  if (cell["n_gpu_layers"].empty() || is_gpu(cell["backend"])) return;
  if (cell["n_gpu_layers"] != "0")
    throw Error("GPU layers need a GPU's back end, such as backend = \"cuda\" or --backend cuda");
  cell.set("n_gpu_layers", "");
}

// llama.cpp reads many files that our engine does not, so that is not asked about them.
Input stored_file(const std::filesystem::path& path) {
  static std::map<std::filesystem::path, std::string> hashes;
  std::string magic(4, ' ');
  std::ifstream(path).read(magic.data(), std::ssize(magic));
  if (magic != "GGUF") throw Error("{} is not a GGUF file", path.string());
  if (!hashes.contains(path)) hashes[path] = hash_of_files({&path, 1});
  return {std::filesystem::absolute(path), hashes[path], std::filesystem::file_size(path)};
}

Input input(const Cell& cell, RunnerContext& context) {
  Input input = cell.axes().contains("type") ? engine_runner().input(cell, context)
                                             : stored_file(context.models.at(cell["model"]));
  // What our engine's scalar kernels compute in full, and so can be the reference for.
  constexpr size_t kLongestChecked = 47;
  const TestName test = TestName::parse(cell["test"]).value();
  input.checked_test =
      test.kind == "pp" ? fmt::format("pp{}", std::min(test.tokens, kLongestChecked)) : test.kind + "1";
  return input;
}

Ways attach(const Site& site) {
  const Installation installation(site.path);
  Ways ways;
  if (!installation.bench.empty()) {
    ways.invoked = [command = Command{.words = {installation.bench},
                                      .environment = installation.environment(),
                                      .placed = true}](Seconds timeout) {
      return start_llama_bench(command, timeout);
    };
  }
  try {
    const Command worker{
        .words = {site.programs / llama_cpp_runner().program(), installation.compile_adapter(site.cache)},
        .environment = installation.environment(),
        .placed = true};
    start_worker(worker, site.timeout)->list();
    ways.resident = [worker](Seconds timeout) { return start_worker(worker, timeout); };
  } catch (const std::runtime_error& error) {
    ways.obstacle = error.what();
    if (!ways.invoked)
      throw Error("{} has no llama-bench, and no worker can be made for it: {}", site.path.string(),
                  error.what());
  }
  return ways;
}

}  // namespace

Runner llama_cpp_runner() {
  Runner runner{"llama-cpp",
                "model",
                spell,
                complete,
                input,
                {"backend"},
                {{attach, Installation::is_at, Installation::is_part}}};
  for (const LlamaSetting& setting : kLlamaSettings) runner.settings.emplace_back(setting.axis);
  return runner;
}

}  // namespace inferlab::lab
