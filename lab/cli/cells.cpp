#include "lab/cli/cells.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "lab/report/text.h"
#include "results-schema/error.h"
#include "runners/choices.h"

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
    for (const std::string& value : given(options, axis == "depth" ? "n-depth" : axis)) {
      axes[axis].push_back(
          {value, axis == "depth" ? "--n-depth" : "--" + axis, std::filesystem::current_path()});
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

}  // namespace

std::vector<Cell> choose_cells(const Options& options, const Config& config, RunnerContext& context) {
  std::vector<Block> blocks = config.matrix;
  if (options.axes.contains("model") || options.axes.contains("kernel")) {
    if (options.matrix) {
      throw Error("--matrix and -m or --kernel each name all the cells; use --only to pick some of a matrix");
    }
    blocks = {command_line_block(options)};
  } else {
    for (const auto& [flag, values] : options.axes) {
      if (flag != "isa" && flag != "backend" && flag != "threads" && flag != "runner") {
        throw Error("--{} needs -m or --kernel; use --only to pick some of a matrix", flag);
      }
    }
    for (const auto& [axis, values] : flag_axes(options)) {
      for (Block& block : blocks) {
        if (axis == "runner") continue;
        if (!block.axes.empty()) block.axes[axis] = values;
        for (AxisValues& entry : block.include) entry[axis] = values;
      }
    }
  }
  std::vector<Cell> cells = expand(blocks, context);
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
         std::ranges::any_of(given(options, "runner", {cell["runner"]}), runs);
}

std::string cell_flags(const Options& options) {
  std::string flags = options.matrix_file.empty() ? "" : " --matrix " + shell_word(options.matrix_file);
  for (const auto& [flag, values] : options.axes) {
    flags += fmt::format(" --{} {}", flag, shell_word(fmt::to_string(fmt::join(values, ","))));
  }
  for (const std::string& threshold : options.thresholds) flags += " --threshold " + shell_word(threshold);
  return flags;
}

}  // namespace inferlab::lab
