#include <chrono>
#include <cmath>
#include <fstream>
#include <iostream>
#include <utility>

#include "engine/cli/commands.h"
#include "engine/model/context.h"
#include "engine/names.h"
#include "engine/text/tokenizer.h"

namespace inferlab::engine::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kOpenEndedTokens = 4096;  // room for the answer when neither -n nor -c bounds it

std::string unescaped(std::string_view text) {
  constexpr std::string_view kLetters = R"(nrt'"\)";
  constexpr std::string_view kMeanings = "\n\r\t'\"\\";
  std::string out;
  for (size_t i = 0; i < text.size(); ++i) {
    const size_t escape =
        text[i] == '\\' && i + 1 < text.size() ? kLetters.find(text[i + 1]) : std::string_view::npos;
    out += escape == std::string_view::npos ? text[i] : kMeanings[escape];
    if (escape != std::string_view::npos) ++i;
  }
  return out;
}

std::string read_prompt(const TextOptions& options) {
  if (options.prompt_file.empty()) return options.no_escape ? options.prompt : unescaped(options.prompt);
  std::ifstream in(options.prompt_file, std::ios::binary);
  if (!in) throw Error("cannot read {}: {}", options.prompt_file, std::strerror(errno));
  const std::string text(std::istreambuf_iterator<char>(in), {});
  if (text.find('\0') != std::string::npos) {
    throw Error("{} is not UTF-8 text; save it as that", options.prompt_file);
  }
  return text.substr(text.starts_with("\xef\xbb\xbf") ? 3 : 0);
}

Tokenizer load_tokenizer(const Gguf& gguf) {
  return in_file(gguf.path().string(), [&] { return Tokenizer(read_vocabulary(gguf.metadata)); });
}

// Runs the prompt and writes every token's logits as f32. Returns the last token's.
std::span<const float> evaluate_and_save(Context& context, std::span<const Token> prompt,
                                         const std::string& path) {
  std::ofstream out(path, std::ios::binary);
  std::span<const float> last;
  while (!prompt.empty()) {
    const size_t n = std::min(prompt.size(), context.batch());
    const std::span logits = context.forward(prompt.first(n), n);
    out.write(reinterpret_cast<const char*>(logits.data()),
              static_cast<std::streamsize>(logits.size_bytes()));
    last = logits.last(logits.size() / n);
    prompt = prompt.subspan(n);
  }
  if (!out.flush()) throw Error("cannot write {}: {}", path, std::strerror(errno));
  return last;
}

double lap(Clock::time_point& since) {
  const Clock::time_point start = std::exchange(since, Clock::now());
  return std::chrono::duration<double>(since - start).count();
}

}  // namespace

void tokenize(const TextOptions& options) {
  const Tokenizer tokenizer = load_tokenizer(read_gguf(options.model));
  const std::string text = read_prompt(options);
  if (!options.decode) return fmt::print("{}\n", tokenizer.encode(text));
  fmt::print("{}", tokenizer.decode(tokenizer.parse_ids(text)));
}

void generate(const GenerateOptions& options) {
  Clock::time_point clock = Clock::now();
  if (std::isnan(options.sampler.temperature + options.sampler.top_p)) {
    throw Error("--temp and --top-p should be numbers");
  }
  for (const std::string& input : {options.text.model, options.text.prompt_file}) {
    if (std::error_code absent; std::filesystem::equivalent(input, options.logits_file, absent)) {
      throw Error("{} is an input too; choose another name for the logits", input);
    }
  }
  BackendOptions device{.isa_cap = {}, .threads = options.threads};
  if (options.isa != "auto") device.isa_cap = find_named(kernels::isas(), options.isa, "ISA").isa;
  const std::unique_ptr<Backend> backend = make_backend(options.backend, device);
  const Model model(read_gguf(options.text.model), *backend);
  const Tokenizer tokenizer = load_tokenizer(model.gguf);
  std::string text = read_prompt(options.text);
  // As in llama.cpp: editors end a file with a newline that its author did not mean as part of the prompt.
  if (!options.text.prompt_file.empty() && text.ends_with('\n')) {
    text.resize(text.size() - (text.ends_with("\r\n") ? 2 : 1));
  }
  const std::vector<Token> prompt = tokenizer.encode(text);
  if (prompt.empty()) throw Error("the prompt is empty; give one with -p or -f");

  const size_t wanted = options.tokens >= 0 ? static_cast<size_t>(options.tokens) : SIZE_MAX;
  const size_t needed = prompt.size() + (options.tokens >= 0 ? wanted : kOpenEndedTokens);
  const size_t capacity =
      options.context > 0 ? options.context : std::min(needed, model.config.trained_context);
  if (prompt.size() > capacity) {
    throw Error("the prompt has {} tokens and the context holds {}; raise it with -c", prompt.size(),
                capacity);
  }
  const size_t batch = std::min(options.batch, prompt.size());
  Context context(model, {capacity, batch, options.logits_file.empty() ? 1 : batch});
  Sampler sampler(options.sampler, model.config.vocabulary);
  const double load_seconds = lap(clock);

  if (!options.hide_prompt) std::cout << text << std::flush;
  std::span<const float> logits = options.logits_file.empty()
                                      ? context.evaluate(prompt)
                                      : evaluate_and_save(context, prompt, options.logits_file);
  const double prompt_seconds = lap(clock);

  for (size_t made = 1; made <= wanted; ++made) {
    const Token token = sampler.sample(logits);
    if (tokenizer.ends_generation(token) && !options.ignore_eos) break;
    std::cout << tokenizer.piece(token) << std::flush;
    if (made == wanted) break;
    if (context.position() == capacity) {
      fmt::print(stderr, "\nstopped: the context of {} tokens is full; raise it with -c", capacity);
      break;
    }
    logits = context.forward({&token, 1}, 1);
  }
  std::cout << '\n' << std::flush;

  const auto settings = backend->settings();
  const size_t decoded = context.position() - prompt.size();
  fmt::print(stderr,
             "load {:.2f} s; prompt {} tokens, {:.1f} t/s; generation {} tokens, {:.1f} t/s ({}, {} threads, "
             "seed {})\n",
             load_seconds, prompt.size(), static_cast<double>(prompt.size()) / prompt_seconds, decoded,
             static_cast<double>(decoded) / lap(clock), settings.at("isa"), settings.at("threads"),
             options.sampler.seed);
}

}  // namespace inferlab::engine::cli
