#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include <random>

#include "engine/cli/common.h"
#include "engine/model/context.h"

namespace inferlab::engine::cli {
namespace {

const CLI::Range& count_range() {
  static const CLI::Range range(0, INT32_MAX);
  return range;
}

const CLI::Range& positive_range() {
  static const CLI::Range range(1, INT32_MAX);
  return range;
}

// As in llama.cpp, -1 asks for the default.
template <class T>
void add_with_default(CLI::App& command, const std::string& flags, T& value, const std::string& help) {
  const auto set = [&value](int64_t given) { value = given < 0 ? value : static_cast<T>(given); };
  command.add_option_function<int64_t>(flags, set, help)->check(CLI::Range(int64_t{-1}, int64_t{UINT32_MAX}));
}

void add_threads(CLI::App& command, size_t& threads) {
  add_with_default(command, "-t,--threads", threads, "Threads (default: one per fast core)");
}

void add_device(CLI::App& command, DeviceOptions& o) {
  add_threads(command, o.threads);
  command.add_option("-b,--batch-size,--ubatch-size", o.batch, "Tokens that are computed together")
      ->capture_default_str()
      ->take_last()
      ->check(positive_range());
  command.add_option("--isa", o.isa, "Use no instruction set above this one");
  command.add_option("--backend", o.backend, "Back end: cpu, blas, opencl, cuda or sycl")
      ->capture_default_str();
  command.add_option("--route", o.route, "The route of all products on a device")
      ->check(CLI::IsMember(route_choices()))
      ->capture_default_str();
  command.add_option("--activations", o.activations, "What weights are multiplied with")
      ->capture_default_str()
      ->transform(CLI::IsMember(activation_choices(), CLI::ignore_case));
  const CLI::IsMember is_kv_type(std::vector<std::string>(kernels::kKvTypes.begin(), kernels::kKvTypes.end()),
                                 CLI::ignore_case);
  CLI::Option* both = command
                          .add_option_function<std::string>(
                              "--kv", [&o](const std::string& type) { o.key_type = o.value_type = type; },
                              "The type of the KV cache (default f16)")
                          ->transform(is_kv_type);
  command.add_option("--cache-type-k", o.key_type, "Also -ctk")->transform(is_kv_type)->excludes(both);
  command.add_option("--cache-type-v", o.value_type, "Also -ctv; it must agree with -ctk")
      ->transform(is_kv_type)
      ->excludes(both);
}

void add_text(CLI::App& command, TextOptions& options) {
  command.add_option("-m,--model", options.model, "GGUF file")->required();
  command.add_flag("--no-escape", options.no_escape, R"(Keep \n, \t and the like in -p as they are)");
  CLI::Option* prompt = command.add_option("-p,--prompt", options.prompt, "The text");
  command.add_option("-f,--file", options.prompt_file, "A file that holds the text")
      ->excludes(prompt)
      ->check(CLI::ExistingFile);
}

void add_generate(CLI::App& command, GenerateOptions& o) {
  o.sampler.seed = std::random_device()();
  add_text(command, o.text);
  add_device(command, o.device);
  command
      .add_option("--parallel", o.sequences,
                  "Also -np: continuations to decode in one batch, with seeds from --seed up")
      ->check(CLI::Range(size_t{1}, Context::kMostSequences));
  command.add_option("-n,--n-predict", o.tokens, "Tokens to generate (default: until the text ends)")
      ->check(CLI::Range(-1, INT32_MAX));
  command.add_option("-c,--ctx-size", o.context, "Context size (default: what is needed)")
      ->check(count_range());
  command.add_option("--temp", o.sampler.temperature, "Temperature; 0 is greedy")
      ->capture_default_str()
      ->check(CLI::Range(0.0, 1e6));
  command.add_option("--top-k", o.sampler.top_k, "0 for no limit")
      ->capture_default_str()
      ->check(count_range());
  command.add_option("--top-p", o.sampler.top_p, "1 for no limit")
      ->capture_default_str()
      ->check(CLI::Range(0.0, 1.0));
  add_with_default(command, "-s,--seed", o.sampler.seed, "Seed for sampling (default: random)");
  command.add_option("--save-logits", o.logits_file, "Write the prompt's logits here, as rows of f32");
  command.add_flag("--ignore-eos", o.ignore_eos, "Go on past the end-of-text token");
  command.add_flag("--no-display-prompt", o.hide_prompt, "Print only the generated text");
  command.callback([&o] { generate(o); });
}

void add_evaluation(CLI::App& command, EvaluateOptions& o) {
  command.add_option("-m,--model", o.model, "GGUF file")->required();
  command.add_option("-f,--file", o.file, "The text, in UTF-8")->check(CLI::ExistingFile);
  add_device(command, o.device);
  command
      .add_option("-c,--ctx-size", o.context, "Tokens in a chunk (default 512; 0 is the model's own context)")
      ->check(count_range());
  add_with_default(command, "--chunks", o.chunks, "The most chunks to run (default: all)");
  command.add_flag("--json", o.json, "Print the result as JSON");
}

void add_perplexity(CLI::App& command, EvaluateOptions& o) {
  add_evaluation(command, o);
  CLI::Option* divergence =
      command.add_flag("--kl-divergence", o.divergence, "Compare with the base file, on its tokens");
  CLI::Option* base =
      command.add_option("--kl-divergence-base,--save-all-logits", o.base_file,
                         "llama.cpp's file of log-probabilities; written, unless --kl-divergence");
  CLI::Option* reference =
      command.add_option("--reference", o.reference, "Compare with this model, run in f32")->excludes(base);
  CLI::Option* tasks = command.add_flag("--hellaswag", o.hellaswag, "Score the HellaSwag tasks in the file")
                           ->excludes(divergence, base, reference, "--chunks");
  command.add_option("--hellaswag-tasks", o.tasks, "How many to draw")
      ->capture_default_str()
      ->check(positive_range())
      ->needs(tasks);
  command
      .add_flag("--print-tokens", o.print_tokens, "Print the tokens that would run as JSON, and run nothing")
      ->excludes(divergence, base, reference);
  command.callback([&o] { o.hellaswag ? hellaswag(o) : perplexity(o); });
}

// Backwards, as CLI11 takes them. It has no short flags of several letters, as llama.cpp does.
std::vector<std::string> arguments(int argc, char** argv) {
  static const std::map<std::string_view, const char*> long_flags{{"-np", "--parallel"},
                                                                  {"-ub", "--ubatch-size"},
                                                                  {"-ctk", "--cache-type-k"},
                                                                  {"-ctv", "--cache-type-v"}};
  std::vector<std::string> words;
  for (int i = argc - 1; i > 0; --i) {
    const std::string_view before = argv[i - 1];
    const bool is_flag = long_flags.contains(argv[i]) && before != "-p" && before != "--prompt";
    words.emplace_back(is_flag ? long_flags.at(argv[i]) : argv[i]);
  }
  return words;
}

void add_write(CLI::App& command, WriteOptions& options) {
  command.add_option("-o,--output,output", options.output, "GGUF file to write");
  command.add_option("--cache", options.cache,
                     "Keep the file in this folder, named by its content, and reuse it");
  command.add_option("--type", options.type, "Weight type or mix")->capture_default_str();
}

int run(int argc, char** argv) {
  CLI::App app("A GGUF inference engine.", "lab-engine");
  app.set_version_flag("--version", "lab-engine " INFERLAB_VERSION);
  app.require_subcommand(0, 1);
  GenerateOptions generation;
  EvaluateOptions evaluation;
  TextOptions text;
  WriteOptions write;

  add_generate(*app.add_subcommand("generate", "Continue a prompt"), generation);
  CLI::App& splitter = *app.add_subcommand("tokenize", "Print a text's token ids");
  add_text(*splitter.callback([&] { tokenize(text); }), text);
  splitter.add_flag("--decode", text.decode, "Take a list of ids, and print its text");

  add_perplexity(*app.add_subcommand("perplexity", "Measure perplexity, KL divergence or HellaSwag"),
                 evaluation);
  CLI::App& collector = *app.add_subcommand("imatrix", "Collect an importance matrix for convert");
  add_evaluation(*collector.callback([&] { imatrix(evaluation); }), evaluation);
  collector.add_option("-o,--output,--output-file", evaluation.output, "GGUF file to write")
      ->capture_default_str();

  CLI::App& converter = *app.add_subcommand("convert", "Write a model as a GGUF file of a chosen type");
  converter.add_option("-m,--model,input", write.input, "Hugging Face folder or GGUF file")->required();
  add_write(*converter.callback([&] { convert(write); }), write);
  add_threads(converter, write.threads);
  converter.add_option("--imatrix", write.importance, "An importance matrix, from imatrix or llama-imatrix");

  CLI::App& generator = *app.add_subcommand("synth", "Write a model with seeded weights");
  generator.add_option("--shape,shape", write.input, "NAME, NAME:LAYERS, or ROWSxCOLUMNS for one matrix")
      ->required();
  add_write(*generator.callback([&] { synth(write); }), write);
  generator.add_option("-s,--seed", write.seed, "Seed")->capture_default_str();

  app.add_subcommand("info", "Check a model file, and print its hash and sizes as JSON")
      ->callback([&] { info(text.model); })
      ->add_option("-m,--model,model", text.model, "GGUF file")
      ->required();
  app.add_subcommand("list", "Print the known shapes, types, ISAs and back ends as JSON")->callback(list);
  try {
    app.parse(arguments(argc, argv));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    throw std::runtime_error("cannot write to standard output");
  }
  if (!app.get_subcommands().empty()) return 0;
  fmt::print(stderr, "{}", app.help());
  return 2;
}

}  // namespace
}  // namespace inferlab::engine::cli

int main(int argc, char** argv) {
  try {
    return inferlab::engine::cli::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "lab-engine: %s\n", error.what());
    return 2;
  }
}
