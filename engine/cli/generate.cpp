#include <cmath>
#include <fstream>
#include <iostream>

#include "engine/cli/common.h"
#include "engine/model/context.h"
#include "engine/names.h"

namespace inferlab::engine::cli {
namespace {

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
  if (!options.prompt_file.empty()) return read_text(options.prompt_file);
  return options.no_escape ? options.prompt : unescaped(options.prompt);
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

// The continuations of one prompt. Each has its own seed, and each step decodes them all in one batch.
class Sequences {
 public:
  Sequences(const GenerateOptions& options, const Tokenizer& tokenizer, size_t vocabulary)
      : options_(&options), tokenizer_(&tokenizer), tokens_(options.sequences), texts_(options.sequences) {
    samplers_.reserve(options.sequences);
    for (SamplerOptions own = options.sampler; samplers_.size() < options.sequences; ++own.seed) {
      samplers_.emplace_back(own, vocabulary);
    }
  }

  // Queues the sequence's next token, unless that ends it. A lone sequence is printed as it grows.
  void extend(size_t sequence, std::span<const float> logits) {
    const Token token = tokens_[sequence] = samplers_[sequence].sample(logits);
    if (tokenizer_->ends_generation(token) && !options_->ignore_eos) return;
    queued_.push_back({sequence, {&tokens_[sequence], 1}, 1});
    if (texts_.size() > 1) {
      texts_[sequence] += tokenizer_->piece(token);
    } else {
      std::cout << tokenizer_->piece(token) << std::flush;
    }
  }

  // Gives the number of tokens that it decoded.
  size_t step(Context& context) {
    std::swap(running_, queued_);
    queued_.clear();
    const std::span logits = context.forward(running_);
    const size_t width = logits.size() / running_.size();
    for (size_t i = 0; i < running_.size(); ++i)
      extend(running_[i].sequence, logits.subspan(i * width, width));
    return running_.size();
  }

  [[nodiscard]] bool ended() const { return queued_.empty(); }

  void finish(std::string_view prompt) const {
    for (size_t i = 0; texts_.size() > 1 && i < texts_.size(); ++i) {
      std::cout << fmt::format("{}sequence {}:\n{}{}", i > 0 ? "\n\n" : "", i, prompt, texts_[i]);
    }
    std::cout << '\n' << std::flush;
  }

 private:
  const GenerateOptions* options_;
  const Tokenizer* tokenizer_;
  std::vector<Sampler> samplers_;
  std::vector<Token> tokens_;
  std::vector<std::string> texts_;
  std::vector<Segment> queued_, running_;
};

}  // namespace

void tokenize(const TextOptions& options) {
  const Tokenizer tokenizer = load_tokenizer(read_gguf(options.model));
  const std::string text = read_prompt(options);
  if (!options.decode) return fmt::print("{}\n", tokenizer.encode(text));
  fmt::print("{}", tokenizer.decode(tokenizer.parse_ids(text)));
}

void generate(const GenerateOptions& options) {
  Stopwatch clock;
  if (std::isnan(options.sampler.temperature + options.sampler.top_p)) {
    throw Error("--temp and --top-p should be numbers");
  }
  if (!options.logits_file.empty())
    check_output(options.logits_file, {options.text.model, options.text.prompt_file});
  const std::unique_ptr<Backend> backend = open_backend(options.device);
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
  const size_t batch = std::max(std::min(options.device.batch, prompt.size()), options.sequences);
  Context context(
      model, {capacity, batch, options.logits_file.empty() ? options.sequences : batch, options.sequences});
  Sequences sequences(options, tokenizer, model.config.vocabulary);
  const double load_seconds = clock.lap();

  if (options.hide_prompt) text.clear();
  if (options.sequences == 1) std::cout << text << std::flush;
  for (size_t s = 0; s < options.sequences; ++s) {
    const std::span logits = s > 0 || options.logits_file.empty()
                                 ? context.evaluate(prompt, s)
                                 : evaluate_and_save(context, prompt, options.logits_file);
    if (wanted > 0) sequences.extend(s, logits);
  }
  const double prompt_seconds = clock.lap();

  size_t decoded = 0;
  for (size_t made = 1; made < wanted && !sequences.ended(); ++made) {
    if (prompt.size() + made > capacity) {
      fmt::print(stderr, "\nstopped: the context of {} tokens is full; raise it with -c", capacity);
      break;
    }
    decoded += sequences.step(context);
  }
  sequences.finish(text);

  const size_t read = prompt.size() * options.sequences;
  fmt::print(stderr,
             "load {:.2f} s; prompt {} tokens, {:.1f} t/s; generation {} tokens, {:.1f} t/s ({}, seed {})\n",
             load_seconds, read, static_cast<double>(read) / prompt_seconds, decoded,
             static_cast<double>(decoded) / clock.lap(), describe(*backend), options.sampler.seed);
}

}  // namespace inferlab::engine::cli
