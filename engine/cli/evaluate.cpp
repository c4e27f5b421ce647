// perplexity and imatrix. Results are spelled as llama.cpp's are, so that what reads those reads these.
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "engine/cli/common.h"
#include "engine/error.h"
#include "engine/evaluate/divergence.h"
#include "engine/evaluate/hellaswag.h"
#include "engine/evaluate/importance_file.h"

namespace inferlab::engine::cli {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr size_t kDefaultContext = 512;

void print_now(const EvaluateOptions& options, const std::string& text) {
  if (options.json) return;
  fmt::print("{}", text);
  std::fflush(stdout);
}

void print_result(const EvaluateOptions& options, const Json& json, const std::string& text) {
  fmt::print("{}", options.json ? json.dump(2) + '\n' : text);
}

std::string read_input(const EvaluateOptions& options) {
  if (options.file.empty()) throw Error("give a text with -f");
  return read_prose(options.file);
}

Chunks read_chunks(const EvaluateOptions& options, const Gguf& gguf, size_t most) {
  const size_t trained = read_config(gguf).trained_context;
  const size_t size = options.context.value_or(std::min(kDefaultContext, trained));
  const Tokenizer tokenizer = load_tokenizer(gguf);
  std::vector<Token> tokens = tokenizer.encode(read_input(options), {.parse_special = false});
  return in_file(options.file, [&] {
    return cut_chunks(std::move(tokens), size > 0 ? size : trained, most, tokenizer.added_begin());
  });
}

// A model on the back end that the options ask for.
struct Loaded {
  Loaded(Gguf gguf, const DeviceOptions& options)
      : backend(open_backend(options)), model(std::move(gguf), *backend) {}

  std::unique_ptr<Backend> backend;
  Model model;
};

Mean score(const EvaluateOptions& options, const Model& model, const Chunks& chunks, Listener* listener,
           bool every_token = false) {
  Evaluator evaluator(model, {chunks.size, options.device.batch, every_token});
  fmt::print(stderr, "calculating perplexity over {} chunks, n_ctx={} ({})\n", chunks.count(), chunks.size,
             describe(*model.backend));
  if (chunks.size > model.config.trained_context) {
    fmt::print(stderr, "the model was trained on contexts of only {} tokens\n", model.config.trained_context);
  }
  Stopwatch clock;
  Mean loss;
  for (size_t i = 0; i < chunks.count(); ++i) {
    score_chunk(evaluator, chunks, i, loss, listener);
    print_now(options, fmt::format("[{}]{:.4f},", i + 1, loss.exp()));
  }
  print_now(options, "\n");
  const double seconds = clock.lap();
  fmt::print(stderr, "{} tokens in {:.2f} s, {:.1f} t/s with scoring\n", chunks.tokens.size(), seconds,
             static_cast<double>(chunks.tokens.size()) / seconds);
  return loss;
}

Json perplexity_json(const Mean& loss) {
  return {{"tokens", loss.count}, {"perplexity", loss.exp()}, {"perplexity_error", loss.exp_error()}};
}

std::string perplexity_text(const Mean& loss) {
  return fmt::format("Final estimate: PPL = {:.4f} +/- {:.5f}\n", loss.exp(), loss.exp_error());
}

void score_against(const EvaluateOptions& options, const Model& model, const Chunks& chunks,
                   Divergence& divergence) {
  const Mean loss = score(options, model, chunks, &divergence);
  Divergence::Tally t = divergence.tally();
  Json json = perplexity_json(loss);
  std::string text = perplexity_text(loss);
  const auto add = [&](const std::string& key, std::string_view label, double value, double error) {
    json.update({{key, value}, {key + "_error", error}});
    text += fmt::format("{}: {:10.6f} ± {:10.6f}\n", label, value, error);
  };
  add("perplexity", "Mean PPL(Q)          ", loss.exp(), loss.exp_error());
  add("reference_perplexity", "Mean PPL(base)       ", t.reference_loss.exp(), t.reference_loss.exp_error());
  add("perplexity_ratio", "Mean PPL(Q)/PPL(base)", t.added_loss.exp(), t.added_loss.exp_error());
  add("kl_divergence", "Mean    KLD", t.divergence.value, t.divergence.error());
  std::ranges::sort(t.divergences);
  for (const auto& [label, share] :
       {std::pair{"Maximum", 1.0}, {"99.9%", 0.999}, {"99.0%", 0.99}, {"90.0%", 0.9}, {"Median", 0.5}}) {
    json["kl_quantiles"][fmt::to_string(share)] = quantile(t.divergences, share);
    text += fmt::format("{:7} KLD: {:10.6f}\n", label, quantile(t.divergences, share));
  }
  const double gap = std::sqrt(t.probability_gap.value);
  json.update({{"rms_probability_gap", gap}, {"flips", t.flips.value}, {"flips_error", t.flips.error()}});
  text += fmt::format("RMS Δp     : {:.3f} %\nSame top p : {:.3f} ± {:.3f} %\nTop-1 flips: {:.0f} of {}\n",
                      100 * gap, 100 * (1 - t.flips.value), 100 * t.flips.error(),
                      t.flips.value * static_cast<double>(loss.count), loss.count);
  print_result(options, json, text);
}

void against_file(EvaluateOptions options, Gguf gguf) {
  const MappedFile file(options.base_file);
  const size_t vocabulary = read_config(gguf).vocabulary;
  BaseFile base = in_file(options.base_file, [&] { return parse_base_file(file.text(), vocabulary); });
  base.chunks.trim(options.chunks, load_tokenizer(gguf).added_begin());
  if (options.context.value_or(base.chunks.size) != base.chunks.size) {
    throw Error("{} was made with a context of {}; leave -c out", options.base_file, base.chunks.size);
  }
  options.context = base.chunks.size;
  if (!options.file.empty() && read_chunks(options, gguf, base.chunks.count()).tokens != base.chunks.tokens) {
    throw Error("{} was made from other tokens than those of {}; leave -f out to use its own",
                options.base_file, options.file);
  }
  Divergence divergence(base);
  score_against(options, Loaded(std::move(gguf), options.device).model, base.chunks, divergence);
}

void against_model(const EvaluateOptions& options, const Model& model, const Chunks& chunks) {
  DeviceOptions precise = options.device;
  precise.activations = precise.key_type = precise.value_type = "f32";
  Gguf gguf = read_gguf(options.reference);
  if (read_vocabulary(gguf.metadata).tokens != read_vocabulary(model.gguf.metadata).tokens ||
      read_config(gguf).vocabulary != model.config.vocabulary) {
    throw Error("{} and {} have different vocabularies", options.reference, options.model);
  }
  const Loaded reference(std::move(gguf), precise);
  Divergence divergence(reference.model, chunks, options.device.batch);
  score_against(options, model, chunks, divergence);
}

Mean score_and_save(const EvaluateOptions& options, const Model& model, const Chunks& chunks) {
  if (fs::exists(options.base_file)) {
    const MappedFile old(options.base_file);
    if (!old.text().empty() && !old.text().starts_with(kBaseMagic)) {
      throw Error(
          "{} would be overwritten, and holds no log-probabilities; to compare with a model, use --reference",
          options.base_file);
    }
  }
  Mean loss;
  remove_when_interrupted(partial_path(options.base_file));
  write_whole(options.base_file, [&](std::ostream& out) {
    BaseWriter writer(out, chunks, model.config.vocabulary);
    loss = score(options, model, chunks, &writer);
  });
  return loss;
}

Task tokenize_task(const TaskText& text, const Tokenizer& tokenizer, size_t context) {
  Task task;
  std::ranges::transform(text.endings, task.sequences.begin(), [&](std::string_view ending) {
    return tokenizer.encode(fmt::format("{} {}", text.context, ending), {.parse_special = false});
  });
  std::ignore = task.shared();
  if (const size_t longest = longest_sequence({&task, 1}); longest > context) {
    throw Error("the task has {} tokens, and the context holds {}", longest, context);
  }
  return task;
}

}  // namespace

void perplexity(const EvaluateOptions& options) {
  Gguf gguf = read_gguf(options.model);
  if (options.divergence && options.reference.empty()) {
    if (options.base_file.empty()) throw Error("--kl-divergence needs --kl-divergence-base or --reference");
    return against_file(options, std::move(gguf));
  }
  const Chunks chunks = read_chunks(options, gguf, options.chunks);
  if (options.print_tokens) return fmt::print("{}\n", chunks.tokens);
  const Loaded loaded(std::move(gguf), options.device);
  if (!options.reference.empty()) return against_model(options, loaded.model, chunks);
  const Mean loss = options.base_file.empty() ? score(options, loaded.model, chunks, nullptr)
                                              : score_and_save(options, loaded.model, chunks);
  print_result(options, perplexity_json(loss), perplexity_text(loss));
}

void hellaswag(const EvaluateOptions& options) {
  Gguf gguf = read_gguf(options.model);
  const std::string text = read_input(options);
  const std::vector<TaskText> texts =
      in_file(options.file, [&] { return draw_tasks(parse_tasks(text), options.tasks); });
  const Tokenizer tokenizer = load_tokenizer(gguf);
  const size_t context =
      options.context.value_or(0) > 0 ? options.context.value_or(0) : read_config(gguf).trained_context;
  std::vector<Task> tasks;
  tasks.reserve(texts.size());
  for (const TaskText& task : texts) {
    tasks.push_back(in_file(fmt::format("{}:{}", options.file, task.line),
                            [&] { return tokenize_task(task, tokenizer, context); }));
  }
  if (options.print_tokens) {
    Json all;
    for (const Task& task : tasks) all.push_back(task.sequences);
    return fmt::print("{}\n", all.dump());
  }

  const Loaded loaded(std::move(gguf), options.device);
  Evaluator evaluator(loaded.model, {longest_sequence(tasks), options.device.batch});
  print_now(options, "task\tacc_norm\n");
  Mean right;
  Json details;
  for (size_t i = 0; i < tasks.size(); ++i) {
    const std::array scores = score_task(evaluator, tasks[i]);
    right.add(std::ranges::max_element(scores) == scores.begin() + texts[i].answer ? 1 : 0);
    print_now(options, fmt::format("{}\t{:.8f}%\n", i + 1, 100 * right.value));
    if (options.json)
      details.push_back({{"line", texts[i].line}, {"answer", texts[i].answer}, {"scores", scores}});
  }
  print_result(options, {{"accuracy", right.value}, {"accuracy_error", right.error()}, {"tasks", details}},
               fmt::format("Final result: {:.4f} +/- {:.4f}\n", 100 * right.value, 100 * right.error()));
}

void imatrix(const EvaluateOptions& options) {
  check_output(options.output, {options.model, options.file});
  Gguf gguf = read_gguf(options.model);
  const Chunks chunks = read_chunks(options, gguf, options.chunks);
  const Loaded loaded(std::move(gguf), options.device);
  const ImportanceCollector collector(loaded.model);
  const Mean loss = score(options, loaded.model, chunks, nullptr, true);
  for (const InputSquares& squares : collector.squares()) {
    if (const auto idle = std::ranges::count(squares.counts, size_t{0}); idle > 0) {
      fmt::print(stderr, "{}: {} of {} experts saw no token\n", squares.tensor, idle, squares.counts.size());
    }
  }
  remove_when_interrupted(partial_path(options.output));
  write_importance(options.output, collector.squares(), fs::path(options.file).filename(), chunks);
  print_result(options, perplexity_json(loss), perplexity_text(loss));
}

}  // namespace inferlab::engine::cli
