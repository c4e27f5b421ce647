#include "lab/cli/cells.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "lab/report/text.h"
#include "results-schema/error.h"
#include "runners/choices.h"
#include "runners/llama-cpp/settings.h"

namespace inferlab::lab {
namespace {

std::vector<std::string> given(const Options& options, const std::string& flag,
                               const std::vector<std::string>& fallback = {}) {
  return options.axes.contains(flag) ? options.axes.at(flag) : fallback;
}

// As in llama-bench, a count of 0 drops the test.
void add_tests(const Options& options, const std::string& flag, const std::string& kind,
               const std::vector<std::string>& fallback, AxisValues& axes) {
  for (const std::string& count : given(options, flag, fallback)) {
    if (count != "0") axes["test"].push_back({kind + count, "--" + flag, {}});
  }
}

AxisValues flag_axes(const Options& options) {
  AxisValues axes;
  for (const std::string& axis : axis_names()) {
    const auto* setting = std::ranges::find(kLlamaSettings, axis, &LlamaSetting::axis);
    const std::string flag = setting != kLlamaSettings.end() ? std::string(setting->long_flag.substr(2))
                             : axis == "depth"               ? "n-depth"
                                                             : axis;
    for (const std::string& value : given(options, flag)) {
      axes[axis].push_back({value, "--" + flag, std::filesystem::current_path()});
    }
  }
  return axes;
}

Block command_line_block(const Options& options) {
  AxisValues axes = flag_axes(options);
  const bool kernels = axes.contains("kernel");
  const bool defaults = !axes.contains("test");
  using List = std::vector<std::string>;
  add_tests(options, "n-prompt", kernels ? "n" : "pp",
            !defaults ? List{}
            : kernels ? List{"1", "512"}
                      : List{"512"},
            axes);
  add_tests(options, "n-gen", "tg", defaults && !kernels ? List{"128"} : List{}, axes);
  if (!axes.contains("test")) throw Error("-p 0 and -n 0 leave no test to run");
  return {"the command line", axes, {}, {}};
}

std::string runner_of(const Block& block) {
  return block.axes.contains("runner") ? lower_case(block.axes.at("runner").front().text) : "";
}

// The configured blocks for an outside runner. If there are none, a few cells that any llama.cpp can run.
std::vector<Block> blocks_for(const std::string& runner, const Config& config) {
  std::vector<Block> blocks;
  std::ranges::copy_if(config.matrix, std::back_inserter(blocks),
                       [&](const Block& block) { return runner_of(block) == runner; });
  if (!blocks.empty()) return blocks;
  if (find_runner(runner).lists_its_cells()) return {Block{}};
  Config fallback;
  parse_config(
      R"(matrix = { model = "tinyllama:4", type = ["q4_k_m", "q4_0", "q6_k", "q8_0"], test = ["pp32", "tg12"] })",
      "the built-in matrix", fallback);
  return fallback.matrix;
}

}  // namespace

std::array<std::string, 2> named_runners(const Options& options, const Config& config) {
  std::vector<std::string> names = given(options, "runner");
  const auto is_outside = [](const std::string& name) { return !name.empty() && find_runner(name).outside; };
  if (names.empty() && !config.matrix.empty()) {
    const auto known = std::ranges::find(runners(), runner_of(config.matrix.front()), &Runner::name);
    if (known != runners().end() && known->outside) names = {known->name};
  }
  if (names.size() > 2 && std::ranges::any_of(names, is_outside))
    throw Error("--runner takes one runner, or the base's and the head's");
  return names.empty() ? std::array<std::string, 2>{} : std::array{names.front(), names.back()};
}

std::vector<Cell> matrix_cells(const Options& options, const Config& config, const std::string& runner,
                               RunnerContext& context) {
  std::vector<Block> blocks = runner.empty() ? config.matrix : blocks_for(runner, config);
  const bool listed = !runner.empty() && find_runner(runner).lists_its_cells();
  if (options.axes.contains("model") || options.axes.contains("kernel")) {
    if (options.matrix) {
      throw Error("--matrix and -m or --kernel each name all the cells; use --only to pick some of a matrix");
    }
    blocks = {command_line_block(options)};
  } else {
    for (const auto& [flag, values] : options.axes) {
      if (flag == "type" || flag == "test" || flag == "n-prompt" || flag == "n-gen" || flag == "n-depth") {
        throw Error("--{} needs -m or --kernel; use --only to pick some of a matrix", flag);
      }
    }
    for (const auto& [axis, values] : flag_axes(options)) {
      for (Block& block : blocks) {
        if (axis == "runner") continue;
        if (!block.axes.empty() || listed) block.axes[axis] = values;
        for (AxisValues& entry : block.include) entry[axis] = values;
      }
    }
  }
  for (Block& block : blocks) {
    if (!runner.empty()) block.axes["runner"] = {{runner, "--runner", {}}};
  }
  return expand(blocks, context);
}

std::vector<Cell> pick_cells(const Options& options, std::vector<Cell> cells) {
  if (cells.empty()) throw Error("the matrix has no cells");
  for (const std::string& pattern : options.only) {
    if (std::ranges::any_of(cells, [&](const Cell& cell) { return matches(pattern, cell); })) continue;
    throw Error("--only {} matches no cell; ids look like {}, and --dry-run lists them", shell_word(pattern),
                cells.front().id());
  }
  std::erase_if(cells, [&](const Cell& cell) { return !is_chosen(options, cell); });
  if (cells.empty()) throw Error("--runner leaves no cells");
  return cells;
}

bool is_chosen(const Options& options, const Cell& cell) {
  const auto picks = [&](const std::string& pattern) { return matches(pattern, cell); };
  const auto runs = [&](const std::string& runner) { return find_runner(runner).name == cell["runner"]; };
  return (options.only.empty() || std::ranges::any_of(options.only, picks)) &&
         (!options.axes.contains("runner") || std::ranges::any_of(options.axes.at("runner"), runs));
}

std::string cell_flags(const Options& options) {
  std::string flags = options.matrix_file.empty() ? "" : " --matrix " + shell_word(options.matrix_file);
  for (const auto& [flag, values] : options.axes) {
    flags += fmt::format(" --{} {}", flag, shell_word(fmt::to_string(fmt::join(values, ","))));
  }
  for (const auto& [flag, path] : options.texts) flags += fmt::format(" --{} {}", flag, shell_word(path));
  for (const std::string& threshold : options.thresholds) flags += " --threshold " + shell_word(threshold);
  for (const std::string& figure : options.figures) flags += " --figure " + shell_word(figure);
  return flags;
}

}  // namespace inferlab::lab
