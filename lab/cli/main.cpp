#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "lab/cli/options.h"
#include "lab/report/report.h"
#include "lab/report/text.h"
#include "runners/choices.h"
#include "runners/llama-cpp/settings.h"

namespace inferlab::lab {
namespace {

constexpr int kBadInput = 2;

void add_format(CLI::App& command, Options& o) {
  command.add_option("-o,--format", o.format, "term, md, json, csv or junit")->capture_default_str();
}

void add_store(CLI::App& command, Options& o) {
  command.add_option("--db", o.db, "The store (default .lab/results.db)")->type_name("FILE");
}

void add_axis(CLI::App& command, Options& o, const std::string& flags, const std::string& help) {
  const std::string name = flags.substr(flags.find("--") + 2);
  command
      .add_option_function<std::vector<std::string>>(
          flags, [&o, name](const auto& values) { o.axes[name] = values; }, help)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("LIST")
      ->group("Cells");
}

void add_text(CLI::App& command, Options& o, const std::string& flags, const std::string& help) {
  const std::string name = flags.substr(flags.find("--") + 2);
  command
      .add_option_function<std::string>(
          flags, [&o, name](const std::string& path) { o.texts[name] = path; }, help)
      ->check(CLI::ExistingFile)
      ->group("Cells");
}

void add_common(CLI::App& command, Options& o) {
  add_axis(command, o, "-m,--model",
           "GGUF files, Hugging Face folders, or generated shapes such as tinyllama");
  add_axis(command, o, "--kernel", "Kernels such as matmul-4096x14336, in place of a model");
  add_axis(command, o, "-p,--n-prompt", "Prompt tokens (default 512; 0 drops the test), or a kernel's batch");
  add_axis(command, o, "-n,--n-gen", "Generated tokens (default 128; 0 drops the test)");
  add_axis(command, o, "-d,--n-depth", "Tokens that are already in the context");
  add_axis(command, o, "--test", "Tests by name, such as tg32@d4096");
  add_axis(command, o, "-t,--threads", "Threads");
  add_axis(command, o, "--type", "Weight types, such as q4_k_m");
  add_axis(command, o, "--activations", "What weights are multiplied with: auto, f32, bf16, f16 or int8");
  add_axis(command, o, "--route", "Routes of a device's products: auto, mmvq, dmmv or dequant_gemm");
  add_axis(command, o, "--kv", "Types of the KV cache: f16, bf16, f32 or q8_0");
  add_text(command, o, "-f,--text", "A text for a real model's ppl, kld and imatrix tests, and its quality");
  add_text(command, o, "--tasks", "HellaSwag tasks for a real model, in llama.cpp's format");
  add_axis(command, o, "--isa", "Instruction sets, such as avx2 or scalar");
  add_axis(command, o, "--backend", "Back ends");
  add_axis(command, o, "--runner",
           "engine, kernels, llama-cpp, gbench, command or worker; two name the base's and the head's");
  for (const LlamaSetting& setting : kLlamaSettings) {
    add_axis(command, o, std::string(setting.long_flag),
             fmt::format("For llama.cpp, also {}: {}", setting.short_flag, setting.help));
  }
  command
      .add_option("--figure", o.figures,
                  "For commands: 'NAME UNIT=EXPRESSION' takes a number from the output")
      ->allow_extra_args(false)
      ->group("Cells");
  command.add_option("--only", o.only, "Only the cells whose id matches; may be repeated")
      ->allow_extra_args(false)
      ->type_name("PATTERN")
      ->group("Cells");
  add_format(command, o);
  add_store(command, o);
  command
      .add_option("--threshold", o.thresholds,
                  "The slowdown to catch (default 5%), or PATTERN=2% for some cells; may be repeated")
      ->allow_extra_args(false);
  command.add_option("--budget", o.budget,
                     "Time for measuring, builds aside (default 10m for paired rounds)");
  command.add_option("--timeout", o.timeout,
                     "A request to a worker that takes longer is a hang (default 2m)");
  command.add_option("--variant", o.variant, "A build command from lab.toml; or write REVISION#VARIANT");
  command.add_flag("--dry-run", o.dry_run, "List the cells, and build and measure nothing");
  command.add_flag("-q,--quiet", o.quiet, "No progress");
  command.add_flag("-v,--verbose", o.verbose, "List the unchanged cells too");
}

CLI::Option* add_matrix(CLI::App& command, Options& o) {
  return command
      .add_option("--matrix", o.matrix_file, "The matrix in FILE, else lab.toml's, else the built-in one")
      ->type_name("FILE")
      ->group("Cells");
}

void add_comparison(CLI::App& command, Options& o) {
  command
      .add_option("sides", o.sides,
                  "BASE..HEAD, or BASE alone for uncommitted work; two revisions, builds, runs, commands or "
                  "result files; or one file with both sides")
      ->expected(1, 2)
      ->required();
  add_matrix(command, o);
  add_common(command, o);
  command
      .add_option("--waive", o.waivers,
                  "'PATTERN LIMIT REASON': let these cells get worse, by a percentage or by \"any\"")
      ->allow_extra_args(false);
  command.add_option("-r,--rounds", o.rounds, "The least rounds for each cell; more give narrower intervals")
      ->capture_default_str()
      ->check(CLI::IsMember({4, 8, 16, 32, 64, 128, 256}));
  CLI::Option* stored = command.add_flag("--stored", o.stored, "Use stored results, and measure nothing");
  command.add_flag("--fresh", o.fresh, "Measure anew, and leave stored results out")->excludes(stored);
}

void add_build(CLI::App& command, Options& o) {
  command.add_option(
      "--build", o.build,
      "What to measure (default: the working tree if it has a lab.toml, else the installed engine)");
}

void add_calibration(CLI::App& command, Options& o) {
  add_matrix(command, o);
  add_common(command, o);
  add_build(command, o);
  command.add_option("--trials", o.trials, "Gates for each planted slowdown")
      ->capture_default_str()
      ->check(CLI::Range(1, 10'000));
  command
      .add_option("--planted", o.planted,
                  "Slowdowns to plant; 0 gates the unchanged matrix (default 0,1%,2%,5%,10%)")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("LIST");
}

void add_init(CLI::App& command, Options& o) {
  command.add_option("--ci", o.ci, "github or gitlab (default: gitlab if there is a .gitlab-ci.yml)");
  command.add_option("--labels", o.labels, "A runner label for each kind of hardware (default self-hosted)")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("LIST");
  command.add_option("--setup", o.setup, "A shell command that installs the lab on a runner");
  command.add_flag("--force", o.force, "Replace pipeline files that differ; lab.toml is always kept");
}

void add_import(CLI::App& command, Options& o) {
  command.add_option("files", o.files, "Output of other tools, as saved or pasted; - is standard input")
      ->required();
  command.add_option("--host", o.host, "The machine that they ran on (default: the CPU that they name)");
  command.add_option("--commit", o.commit, "The commit that was measured, where a file does not say");
  command.add_flag("--dry-run", o.dry_run, "List the results, and store nothing");
  command.add_flag("-q,--quiet", o.quiet, "No warnings on standard error; the report has them too");
  add_format(command, o);
  add_store(command, o);
}

void add_export(CLI::App& command, Options& o) {
  command.add_option("sides", o.sides,
                     "Revisions, builds or runs (default: all, or for Google Benchmark the latest)");
  command
      .add_option("-o,--format", o.format,
                  "llama-bench-json, llama-bench-sql, gbench-json, gbench-csv or csv")
      ->required();
  command.add_option("--only", o.only, "Only the cells whose id matches; may be repeated")
      ->allow_extra_args(false)
      ->type_name("PATTERN");
  command.add_option("--host", o.host, "Only this host's results");
  command.add_flag("-q,--quiet", o.quiet, "No word of the cells that the format cannot hold");
  add_store(command, o);
}

// Backwards, as CLI11 takes them. It has no short flags of several letters, as llama-bench does.
std::vector<std::string> arguments(int argc, char** argv) {
  std::vector<std::string> words;
  for (int i = argc - 1; i > 0; --i) {
    const auto* setting = std::ranges::find(kLlamaSettings, argv[i], &LlamaSetting::short_flag);
    words.emplace_back(setting != kLlamaSettings.end() ? setting->long_flag : argv[i]);
  }
  return words;
}

// CLI11 says only that a word was not expected.
std::string unexpected_word(const CLI::App& app) {
  const bool top = app.get_subcommands().empty();
  const CLI::App& command = top ? app : *app.get_subcommands().front();
  std::vector<std::string> choices;
  for (const CLI::App* sub : command.get_subcommands({})) choices.push_back(sub->get_name());
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) choices.push_back("--" + name);
  }
  const std::vector<std::string> extras = app.remaining(true);
  return unknown_name(top ? "command" : "argument", extras.empty() ? "" : extras.front(), choices);
}

int run(int argc, char** argv) {
  Options o;
  o.command = "lab";
  for (int i = 1; i < argc; ++i) o.command += " " + shell_word(argv[i]);

  CLI::App app("Tells whether a change made an inference engine slower, where and why.", "lab");
  app.set_version_flag("--version", "lab " INFERLAB_VERSION);
  app.require_subcommand(0, 1);
  CLI::App* host = app.add_subcommand("host", "Describe this machine");
  add_format(*host, o);
  CLI::App* measure =
      app.add_subcommand("run", "Measure cells on this host, store them, and judge them against a baseline");
  const CLI::Option* matrix = add_matrix(*measure, o)->expected(0, 1);
  add_common(*measure, o);
  add_build(*measure, o);
  measure->add_option("--baseline", o.baseline,
                      "What to judge against (default: the main branch's stored results)");
  measure->add_flag("--no-quality", o.no_quality,
                    "Leave out perplexity and KL divergence beside the types' speeds");
  measure->add_option("-r,--rounds,--repetitions", o.rounds, "Rounds for each cell")
      ->capture_default_str()
      ->check(CLI::Range(1, 256));
  add_comparison(*app.add_subcommand("compare", "Report what changed between two sides"), o);
  CLI::App* gate =
      app.add_subcommand("gate", "Compare, and exit with 0 (clear), 1 (blocked) or 3 (inconclusive)");
  add_comparison(*gate, o);
  CLI::App* calibrate =
      app.add_subcommand("calibrate", "Show what the gate can resolve on this host, and how fast");
  add_calibration(*calibrate, o);
  CLI::App* init = app.add_subcommand("init", "Write a lab.toml, and a pipeline that gates pull requests");
  add_init(*init, o);
  CLI::App* importing = app.add_subcommand("import", "Store the results that other tools printed");
  add_import(*importing, o);
  CLI::App* exporting = app.add_subcommand("export", "Print stored results in another tool's format");
  add_export(*exporting, o);
  try {
    app.parse(arguments(argc, argv));
  } catch (const CLI::ExtrasError&) {
    throw Error("{}", unexpected_word(app));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadInput;
  }
  o.matrix = matrix->count() > 0 || !o.matrix_file.empty();
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return kBadInput;
  }
  if (!exporting->parsed()) find_output_format(o.format);
  const int code = host->parsed()        ? host_command(o)
                   : measure->parsed()   ? run_command(o)
                   : calibrate->parsed() ? calibrate_command(o)
                   : init->parsed()      ? init_command(o)
                   : importing->parsed() ? import_command(o)
                   : exporting->parsed() ? export_command(o)
                                         : compare_command(o, gate->parsed());
  if (std::fflush(stdout) != 0) throw Error("cannot write the report: {}", std::strerror(errno));
  return code;
}

}  // namespace
}  // namespace inferlab::lab

int main(int argc, char** argv) {
  try {
    return inferlab::lab::run(argc, argv);
  } catch (const std::exception& error) {
    std::fflush(stdout);
    std::fprintf(stderr, "lab: %s\n", error.what());
    return inferlab::lab::kBadInput;
  }
}
