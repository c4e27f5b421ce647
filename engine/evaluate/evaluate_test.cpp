#include <numeric>
#include <set>

#include "ci/testing.h"
#include "engine/convert/synth.h"
#include "engine/evaluate/divergence.h"
#include "engine/evaluate/hellaswag.h"
#include "engine/evaluate/importance_file.h"
#include "engine/evaluate/peak.h"
#include "kernels/formats/random.h"

namespace inferlab::engine {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Table = std::vector<std::vector<double>>;

// An odd vocabulary, which the base file pads.
constexpr Config kSmall{2, 64, 96, 4, 2, 16, 301, 512, 1e4F, 1e-5F, false};
// Sums in another order move a log-probability by far less.
constexpr double kClose = 1e-4;

std::vector<Token> drawn_tokens(size_t count, uint64_t seed) {
  kernels::Random random(seed);
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random.below(kSmall.vocabulary));
  return tokens;
}

struct Loaded {
  explicit Loaded(uint64_t seed, const Config& config = kSmall) : model(synthesize(config, seed), *backend) {}

  [[nodiscard]] Gguf synthesize(const Config& config, uint64_t seed) const {
    synthesize_model(config, find_mix("f32"), seed, folder / "model.gguf");
    return read_gguf(folder / "model.gguf");
  }

  // The log-probabilities after each token, the plain way.
  [[nodiscard]] Table predict(std::span<const Token> tokens) const {
    Context context(model, {tokens.size(), tokens.size(), tokens.size()});
    Table table;
    for (std::span rest = context.forward(tokens, tokens.size()); !rest.empty();
         rest = rest.subspan(kSmall.vocabulary)) {
      std::vector<double>& row = table.emplace_back(rest.begin(), rest.begin() + kSmall.vocabulary);
      double total = 0;
      for (const double logit : row) total += std::exp(logit);
      for (double& logit : row) logit -= std::log(total);
    }
    return table;
  }

  Mean score(const Chunks& chunks, size_t batch, Listener* listener = nullptr,
             bool every_token = false) const {
    Evaluator evaluator(model, {chunks.size, batch, every_token});
    Mean loss;
    for (size_t i = 0; i < chunks.count(); ++i) score_chunk(evaluator, chunks, i, loss, listener);
    return loss;
  }

  [[nodiscard]] std::string base_file(const Chunks& chunks) const {
    std::ostringstream out;
    BaseWriter writer(out, chunks, kSmall.vocabulary);
    score(chunks, 5, &writer);
    return std::move(out).str();
  }

  TempFolder folder;
  std::unique_ptr<Backend> backend = make_backend("cpu", {.isa_cap = {}, .threads = 1, .kv_type = "f32"});
  Model model;
};

const Loaded& first_model() {
  static const Loaded loaded(1);
  return loaded;
}

const Loaded& second_model() {
  static const Loaded loaded(2);
  return loaded;
}

Chunks two_chunks(size_t size, uint64_t seed = 1) {
  return cut_chunks(drawn_tokens(2 * size, seed), size, 2, {});
}

size_t between(size_t low, size_t high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

RC_GTEST_PROP(Mean, IsThatOfTheTextbookFarFromZero, (const std::vector<int16_t>& values)) {
  RC_PRE(values.size() > 1);
  constexpr double kOffset = 1e9;
  const auto n = static_cast<double>(values.size());
  const double want = std::accumulate(values.begin(), values.end(), 0.0) / n;
  double squares = 0;
  Mean mean;
  for (const double value : values) {
    mean.add(kOffset + value);
    squares += std::pow(value - want, 2);
  }
  RC_ASSERT(std::abs(mean.value - kOffset - want) < 1e-5);
  RC_ASSERT(std::abs(mean.error() - std::sqrt(squares / (n - 1) / n)) < 1e-5);
}

RC_GTEST_PROP(Likeliest, IsTheFirstOfTheLargest, (const std::vector<int8_t>& values)) {
  RC_PRE(!values.empty());
  RC_ASSERT(values.begin() + std::ssize(std::span(values).first(likeliest<int8_t>(values))) ==
            std::ranges::max_element(values));
}

TEST(Quantile, Interpolates) {
  const std::array sorted{1.0F, 2.0F, 4.0F};
  EXPECT_THAT(
      (std::array{quantile(sorted, 0), quantile(sorted, 0.5), quantile(sorted, 0.75), quantile(sorted, 1)}),
      ElementsAre(1, 2, 3, 4));
}

TEST(Chunks, AreWholeAndBeginAsATextDoes) {
  const std::vector<Token> text{1, 2, 3, 4, 5, 6, 7, 8, 9};
  EXPECT_THAT(cut_chunks(text, 4, 9, 0).tokens, ElementsAre(0, 2, 3, 4, 0, 6, 7, 8));
  EXPECT_THAT(cut_chunks(text, 4, 1, {}).tokens, ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(error_from([&] { cut_chunks(text, 5, 1, {}); }),
              HasSubstr("has 9 tokens, and a context of 5 needs at least 10"));
  EXPECT_THAT(error_from([&] { cut_chunks(text, 3, 1, {}); }), HasSubstr("at least 4 tokens"));
  EXPECT_THAT(error_from([&] { cut_chunks(text, 4, 0, {}); }), HasSubstr("at least one chunk"));
}

void check_perplexity(const Chunks& chunks, size_t batch, bool every_token) {
  Mean want;
  for (size_t c = 0; c < chunks.count(); ++c) {
    const Table table = first_model().predict(chunks[c]);
    for (size_t i = chunks.size / 2; i + 1 < chunks.size; ++i) want.add(-table[i][chunks[c][i + 1]]);
  }
  const Mean got = first_model().score(chunks, batch, nullptr, every_token);
  RC_ASSERT(got.count == want.count);
  RC_ASSERT(std::abs(got.value - want.value) < kClose);
  RC_ASSERT(std::abs(got.error() - want.error()) < kClose);
}

RC_GTEST_PROP(Perplexity, ScoresTheSecondHalvesInAnyBatches, (uint64_t seed, bool every_token)) {
  check_perplexity(two_chunks(between(4, 24), seed), between(1, 30), every_token);
}

TEST(Perplexity, TakesABatchOfManyTargetsInParts) {
  for (const bool every_token : {false, true}) {
    EXPECT_NO_THROW(check_perplexity(two_chunks(2 * Evaluator::kRows + 30), 512, every_token));
  }
}

TEST(Perplexity, RefusesATargetBeyondTheVocabulary) {
  EXPECT_THAT(error_from([] { first_model().score({4, {1, 2, 3, 301}}, 4); }),
              HasSubstr("token 301 is not in the vocabulary"));
}

RC_GTEST_PROP(Divergence, IsAsDefinedAgainstAModelAndAgainstItsFile, (uint64_t seed)) {
  const Chunks chunks = two_chunks(between(4, 16), seed);
  const size_t batch = between(1, 20);
  Divergence::Tally want;
  for (size_t c = 0; c < chunks.count(); ++c) {
    const Table p = first_model().predict(chunks[c]);
    const Table q = second_model().predict(chunks[c]);
    for (size_t i = chunks.size / 2; i + 1 < chunks.size; ++i) {
      double sum = 0;
      for (size_t t = 0; t < kSmall.vocabulary; ++t) sum += std::exp(p[i][t]) * (p[i][t] - q[i][t]);
      want.divergences.push_back(static_cast<float>(sum));
      want.divergence.add(sum);
      want.reference_loss.add(-p[i][chunks[c][i + 1]]);
      want.added_loss.add(p[i][chunks[c][i + 1]] - q[i][chunks[c][i + 1]]);
    }
  }
  const std::string bytes = first_model().base_file(chunks);
  const BaseFile file = parse_base_file(bytes, kSmall.vocabulary);
  RC_ASSERT(file.chunks.tokens == chunks.tokens);
  Divergence from_file(file);
  Divergence from_model(first_model().model, chunks, batch);
  for (Divergence* divergence : {&from_file, &from_model}) {
    second_model().score(chunks, batch, divergence);
    const Divergence::Tally& got = divergence->tally();
    const double close = kClose + kBaseRange / UINT16_MAX / 2;
    RC_ASSERT(got.divergence.value > 10 * close);
    RC_ASSERT(std::abs(got.divergence.value - want.divergence.value) < kClose);
    RC_ASSERT(std::abs(got.divergences.back() - want.divergences.back()) < kClose);
    RC_ASSERT(std::abs(got.reference_loss.value - want.reference_loss.value) < close);
    RC_ASSERT(std::abs(got.added_loss.value - want.added_loss.value) < close);
  }
}

TEST(Divergence, CountsFlipsAndNoneAgainstItself) {
  const Chunks chunks = two_chunks(64);
  const Loaded same(1);
  Divergence none(same.model, chunks, 7);
  first_model().score(chunks, 7, &none);
  EXPECT_EQ(none.tally().divergence.value, 0);
  EXPECT_EQ(none.tally().flips.value, 0);

  // The file's favourite becomes token 0 in three rows.
  std::string bytes = first_model().base_file(chunks);
  const BaseFile file = parse_base_file(bytes, kSmall.vocabulary);
  for (const size_t row : {0, 30, 61}) {
    bytes.replace(reinterpret_cast<const char*>(file.row(row).codes.data()) - bytes.data(), 2, "\xff\xff");
  }
  Divergence three(file);
  first_model().score(chunks, 5, &three);
  EXPECT_NEAR(three.tally().flips.value, 3.0 / 62, 1e-9);
}

TEST(BaseFile, SaysWhatIsWrongWithIt) {
  const std::string whole = first_model().base_file(two_chunks(4));
  const auto problem = [](std::string_view bytes, size_t vocabulary = kSmall.vocabulary) {
    return error_from([&] { std::ignore = parse_base_file(bytes, vocabulary).row(0); });
  };
  EXPECT_THAT(problem(whole, 300), HasSubstr("a vocabulary of 301 tokens, and this model has 300"));
  EXPECT_THAT(problem("GGUF"), HasSubstr("--reference"));
  EXPECT_THAT(problem("some text"), HasSubstr("not a file of log-probabilities"));
  EXPECT_THAT(problem(std::string(whole).replace(
                  8, 12, std::string("\xff\xff\xff\xff\x2d\x01\0\0\xff\xff\xff\xff", 12))),
              HasSubstr("truncated"));
  EXPECT_THAT(problem(std::string(whole).replace(20 + 8 * sizeof(Token), 4, "\xff\xff\xff\x7f")),
              HasSubstr("row 0"));
  for (size_t size = kBaseMagic.size(); size < whole.size(); ++size) {
    ASSERT_THAT(problem(whole.substr(0, size)), HasSubstr("truncated")) << size;
  }
}

RC_GTEST_PROP(HellaSwag, ReadsSixLinesForEachTask, ()) {
  const auto word = rc::gen::nonEmpty(rc::gen::container<std::string>(rc::gen::inRange('0', 'z')));
  const auto tasks =
      *rc::gen::nonEmpty(rc::gen::resize(5, rc::gen::container<std::vector<std::array<std::string, 5>>>(
                                                rc::gen::container<std::array<std::string, 5>>(word))));
  const std::string end = *rc::gen::element<std::string>("\n", " \n");
  const std::string gap = *rc::gen::element<std::string>("", "\n", "\t\n\n");
  std::string text;
  for (size_t i = 0; const auto& [context, a, b, c, d] : tasks) {
    for (const std::string& line : {gap + context, std::to_string(i++ % kEndings), a, b, c, d})
      text += line + end;
  }
  const std::vector<TaskText> read = parse_tasks(text);
  RC_ASSERT(read.size() == tasks.size());
  for (size_t i = 0; i < read.size(); ++i) {
    RC_ASSERT(read[i].context == tasks[i][0]);
    RC_ASSERT(read[i].answer == i % kEndings);
    RC_ASSERT(std::ranges::equal(read[i].endings, std::span(tasks[i]).subspan(1)));
  }
}

TEST(HellaSwag, NamesTheLineThatIsWrong) {
  const auto problem = [](const std::string& more) {
    return error_from([&] { parse_tasks("x\n0\na\nb\nc\nd\n" + more); });
  };
  EXPECT_THAT(problem("x\n4\na\nb\nc\nd"), HasSubstr("line 8 is \"4\""));
  EXPECT_THAT(problem("x\n12\na\nb\nc\nd"), HasSubstr("line 8 is \"12\""));
  EXPECT_THAT(problem("x\n1\na\n\nc\nd"), HasSubstr("line 10 is empty"));
  EXPECT_THAT(problem("x\n1\na\nb\nc\n"), HasSubstr("cut short after line 11"));
  EXPECT_THAT(error_from([] { parse_tasks("\n"); }), HasSubstr("no tasks"));
}

RC_GTEST_PROP(HellaSwag, DrawsNoTaskTwice, ()) {
  std::vector<TaskText> tasks(between(1, 50));
  for (size_t line = 0; TaskText & task : tasks) task.line = line++;
  const size_t count = between(1, 60);
  std::set<size_t> lines;
  for (const TaskText& task : draw_tasks(tasks, count)) RC_ASSERT(lines.insert(task.line).second);
  RC_ASSERT(lines.size() == std::min(count, tasks.size()));
}

// With so few tokens to choose from, endings often begin alike or are the same.
RC_GTEST_PROP(HellaSwag, ScoresEndingsAsIfEachRanAlone, (uint64_t seed)) {
  Task task;
  task.sequences.fill(drawn_tokens(between(1, 9), seed));
  for (std::vector<Token>& sequence : task.sequences) {
    for (size_t left = between(1, 5); left > 0; --left) sequence.push_back(static_cast<Token>(between(0, 1)));
  }
  Evaluator evaluator(first_model().model, {longest_sequence({&task, 1}), between(1, 15)});
  const std::array got = score_task(evaluator, task);
  for (size_t e = 0; const std::vector<Token>& tokens : task.sequences) {
    RC_ASSERT(std::ranges::equal(std::span(tokens).first(task.shared()),
                                 std::span(task.sequences[0]).first(task.shared())));
    const Table table = first_model().predict(tokens);
    Mean want;
    for (size_t i = task.shared(); i < tokens.size(); ++i) want.add(table[i - 1][tokens[i]]);
    const double score = got[e++];
    RC_ASSERT(std::abs(score - want.value) < kClose);
  }
}

// The first layer's projections see the normed embedding, which is easy to work out.
RC_GTEST_PROP(Importance, SumsTheSquaresOfEveryTokensInput, (uint64_t seed)) {
  const Chunks chunks = two_chunks(between(4, 12), seed);
  const Model& model = first_model().model;
  std::vector<float> x(kSmall.width);
  std::vector<float> gain(kSmall.width);
  std::vector<double> want(kSmall.width);
  model.gguf.tensors.at("blk.0.attn_norm.weight").decode_row(0, gain);
  for (const Token token : chunks.tokens) {
    model.gguf.tensors.at("token_embd.weight").decode_row(token, x);
    const double size =
        std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / kSmall.width + kSmall.norm_epsilon;
    for (size_t i = 0; i < x.size(); ++i) want[i] += std::pow(x[i] * gain[i], 2) / size;
  }
  const ImportanceCollector collector(model);
  first_model().score(chunks, between(1, 15), nullptr, true);
  RC_ASSERT(collector.squares().size() == 7 * kSmall.layers);
  for (const auto& [tensor, sums, counts] : collector.squares()) {
    RC_ASSERT(counts == std::vector{chunks.tokens.size()});
    if (tensor != "blk.0.attn_k.weight") continue;
    for (size_t i = 0; i < sums.size(); ++i)
      RC_ASSERT(std::abs(std::exchange(want[i], 0) / sums[i] - 1) < 1e-5);
  }
  RC_ASSERT(want[0] == 0);
}

TEST(Importance, CountsEachExpertsOwnTokens) {
  Config config = kSmall;
  config.experts = 4;
  config.experts_used = 2;
  const Loaded loaded(1, config);
  const ImportanceCollector collector(loaded.model);
  loaded.score(two_chunks(16), 5, nullptr, true);
  size_t with_experts = 0;
  for (const auto& [tensor, sums, counts] : collector.squares()) {
    with_experts += counts.size() == config.experts ? 1 : 0;
    EXPECT_EQ(std::reduce(counts.begin(), counts.end()), counts.size() > 1 ? 64 : 32) << tensor;
    for (size_t part = 0; part < counts.size(); ++part) {
      EXPECT_EQ(sums[part * sums.size() / counts.size()] > 0, counts[part] > 0) << tensor;
    }
  }
  EXPECT_EQ(with_experts, 3 * config.layers);
}

RC_GTEST_PROP(Importance, IsReadBackAsMeans, (uint64_t seed)) {
  const size_t cols = between(1, 9);
  InputSquares squares{"a.weight", {}, std::vector<size_t>(between(1, 4))};
  std::vector<float> want;
  kernels::Random random(seed);
  for (size_t& count : squares.counts) {
    count = random.below(4);
    for (size_t i = 0; i < cols; ++i) {
      want.push_back(count > 0 ? static_cast<float>(random.below(1000)) : 1);
      squares.sums.push_back(want.back() * static_cast<double>(count));
    }
  }
  const TempFolder folder;
  write_importance(folder / "i.gguf", {&squares, 1}, "text", two_chunks(4));
  RC_ASSERT(read_importance(folder / "i.gguf") == (Importance{{"a.weight", want}}));
}

TEST(Importance, ReadsTheOlderFormatAndRefusesTheRest) {
  const TempFolder folder;
  const auto old_file = [](float last) {
    std::string bytes;
    for (const int32_t number : {1, 1}) append(bytes, number);
    bytes += 'w';
    for (const int32_t number : {4, 2}) append(bytes, number);
    for (const float value : {8.0F, last}) append(bytes, value);
    return bytes;
  };
  EXPECT_EQ(read_importance(folder.write("i.dat", old_file(2))), (Importance{{"w", {2, 0.5}}}));
  const auto problem = [&](std::string_view bytes) {
    return error_from([&] { read_importance(folder.write("bad", bytes)); });
  };
  EXPECT_THAT(problem(old_file(-1)), HasSubstr("bad: the importance of w has a value that is negative"));
  EXPECT_THAT(problem(old_file(2).substr(0, 20)), HasSubstr("not an importance matrix"));
  EXPECT_THAT(problem("just some prose"), HasSubstr("not an importance matrix"));
  EXPECT_THAT(problem(contents(first_model().folder / "model.gguf")),
              HasSubstr("holds no importance matrix"));
}

}  // namespace
}  // namespace inferlab::engine
