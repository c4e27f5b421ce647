#include "engine/model/context.h"

#include <atomic>
#include <cmath>

#include "ci/testing.h"
#include "engine/convert/synth.h"
#include "engine/model/plain_model.h"
#include "engine/text/sampler.h"
#include "kernels/formats/random.h"

namespace {
std::atomic<size_t> allocations = 0;
}

// NOLINTBEGIN(*-no-malloc): counts allocations
[[gnu::noinline]] void* operator new(size_t size) {
  ++allocations;
  return std::malloc(size);
}
[[gnu::noinline]] void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return operator new(size);
}
[[gnu::noinline]] void operator delete(void* p) noexcept { std::free(p); }
[[gnu::noinline]] void operator delete(void* p, size_t /*size*/) noexcept { std::free(p); }
// NOLINTEND(*-no-malloc)

namespace inferlab::engine {
namespace {

using testing::HasSubstr;

// Widths that fill no vector or panel.
constexpr Config kRagged{2, 72, 100, 6, 2, 12, 301, 64, 1e4F, 1e-5F, true};

std::vector<Token> some_tokens(size_t n) {
  std::vector<Token> tokens(n);
  for (size_t i = 0; i < n; ++i) tokens[i] = static_cast<Token>(i * 37 % 300);
  return tokens;
}

double distance(std::span<const float> got, const auto& want) {
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < want.size(); ++i) {
    error += std::pow(got[i] - want[i], 2);
    size += std::pow(want[i], 2);
  }
  return std::sqrt(error / size);
}

class ContextTest : public testing::Test {
 protected:
  Gguf synthesize(const Config& config, std::string_view type) {
    synthesize_model(config, find_mix(type), 1, folder_ / "model.gguf");
    return read_gguf(folder_ / "model.gguf");
  }

  static std::vector<float> logits(const Gguf& gguf, const BackendOptions& options, size_t batch,
                                   size_t tokens = 21) {
    const auto backend = make_backend("cpu", options);
    const Model model(gguf, *backend);
    Context context(model, {tokens, batch});
    const std::span result = context.evaluate(some_tokens(tokens));
    return {result.begin(), result.end()};
  }

  TempFolder folder_;
};

TEST_F(ContextTest, EveryTypeStaysCloseToTheScalarReference) {
  using enum kernels::Activations;
  for (const Mix& mix : mixes()) {
    const Gguf gguf = synthesize(find_shape("toy"), mix.name);
    const std::vector<float> want = logits(gguf, {kernels::Isa::scalar}, 64);
    for (const size_t batch : {1, 64}) {
      const kernels::Activations usual = mix.base->quantised() ? int8 : f32;
      EXPECT_LT(distance(logits(gguf, {.isa_cap = {}, .activations = usual}, batch), want),
                usual == int8 ? 0.03 : 5e-4)
          << mix.name;
    }
  }
}

TEST_F(ContextTest, EveryIsaStaysCloseAtEveryPrecision) {
  using enum kernels::Activations;
  for (const std::string_view type : {"sfp", "q5_k_m"}) {
    const Gguf gguf = synthesize(find_shape("toy"), type);
    const std::vector<float> want = logits(gguf, {kernels::Isa::scalar, 1, f32, "f32"}, 64, 40);
    for (const kernels::IsaInfo& info : kernels::isas()) {
      if (!info.on_this_host() || !is_built(info.isa)) continue;
      for (const auto& [activations, kv, bound] :
           {std::tuple(f32, "f32", 1e-5), {bf16, "bf16", 0.01}, {int8, "q8_0", 0.04}}) {
        EXPECT_LT(distance(logits(gguf, {info.isa, 1, activations, kv}, 35, 40), want), bound)
            << type << ", " << info.name << ", " << kv;
      }
    }
  }
}

TEST_F(ContextTest, ResultsDoNotDependOnTheThreadCount) {
  const Gguf gguf = synthesize(find_shape("toy"), "q4_k_m");
  for (const size_t threads : {2, 5}) {
    EXPECT_EQ(logits(gguf, {{}, threads}, 149, 150), logits(gguf, {{}, 1}, 149, 150));
  }
}

TEST_F(ContextTest, GivesEveryWantedRowOfLogitsAndRewinds) {
  const Gguf gguf = synthesize(kRagged, "f32");
  const auto backend = make_backend("cpu", {});
  const Model model(gguf, *backend);
  Context context(model, {16, 16, 3});
  context.forward(std::vector<Token>(16, 5), 0);
  context.rewind(0);
  const std::span rows = context.forward(some_tokens(9), 3);
  for (size_t i = 0; i < 3; ++i) {
    EXPECT_LT(distance(rows.subspan(i * 301), logits(gguf, {}, 16, 7 + i)), 5e-4);
  }
  EXPECT_THAT(error_from([&] { context.evaluate(some_tokens(8)); }),
              HasSubstr("17 tokens do not fit a context of 16"));
  EXPECT_THAT(error_from([&] { context.evaluate(std::array{301}); }), HasSubstr("not in the vocabulary"));
  context.pad_to(16);
  EXPECT_EQ(context.position(), 16);
}

TEST_F(ContextTest, RefusesBadBatchesAndKeepsItsPlace) {
  const auto backend = make_backend("cpu", {});
  const Model model(synthesize(kRagged, "f32"), *backend);
  Context context(model, {8, 5, 2, 2});
  const std::vector<Token> three = some_tokens(3);
  const auto error = [&](const std::vector<Segment>& batch) {
    return error_from([&] { context.forward(batch); });
  };
  EXPECT_THAT(error({{2, three, 1}}), HasSubstr("no sequence 2"));
  EXPECT_THAT(error({{1, three, 1}, {1, three, 1}}), HasSubstr("two segments of sequence 1"));
  EXPECT_THAT(error({{0, three, 1}, {1, three, 1}}), HasSubstr("6 tokens, and should have from 1 to 5"));
  EXPECT_THAT(error({{0, three, 4}}), HasSubstr("3 tokens and 4 outputs"));
  EXPECT_THAT(error({{0, three, 3}}), HasSubstr("3 rows of logits do not fit"));
  EXPECT_THAT(error({}), HasSubstr("0 tokens"));
  EXPECT_EQ(context.position(0) + context.position(1), 0);
  context.run(std::array{Segment{1, three, 3}});
  EXPECT_THAT(error_from([&] { context.logits(2, 2); }), HasSubstr("only 3 outputs"));

  const Model gpt2(synthesize(find_shape("toy-gpt2:1"), "q8_0"), *backend);
  EXPECT_THAT(error_from([&] { Context(gpt2, {1025}); }), HasSubstr("only 1024 positions"));
}

// A toy shape's architecture at ragged sizes, with a window and caps that its tokens feel.
class EachArchitecture : public ContextTest, public testing::WithParamInterface<const char*> {
 protected:
  static Config ragged() {
    Config c = find_shape(GetParam());
    c.width = kRagged.width;
    c.ffn_width = kRagged.ffn_width;
    c.heads = kRagged.heads;
    c.kv_heads = c.fused_qkv ? kRagged.heads : kRagged.kv_heads;
    c.head_size = kRagged.head_size;
    c.vocabulary = kRagged.vocabulary;
    if (c.architecture.windows) c.window = 7;
    if (c.score_cap > 0) c.score_cap = 0.02F;
    if (c.logit_cap > 0) c.logit_cap = 0.5F;
    return c;
  }

  static constexpr BackendOptions kExact{
      .isa_cap = {}, .activations = kernels::Activations::f32, .kv_type = "f32"};
};

TEST_P(EachArchitecture, MatchesAPlainImplementationAtEveryBatchSize) {
  const Gguf gguf = synthesize(ragged(), "f32");
  PlainModel plain(gguf);
  PlainModel::Vector want;
  for (const Token token : some_tokens(21)) want = plain.next(token);
  BackendOptions scalar = kExact;
  scalar.isa_cap = kernels::Isa::scalar;
  for (const size_t batch : {1, 4, 8, 64}) {
    EXPECT_LT(distance(logits(gguf, kExact, batch), want), 1e-5) << batch;
    EXPECT_LT(distance(logits(gguf, scalar, batch), want), 1e-5) << batch;
  }
}

// Seeded batches of any mix of sequences, lengths, outputs and rewinds. Logits come two rows at a time.
TEST_P(EachArchitecture, KeepsSequencesApartInOneBatch) {
  constexpr size_t kLength = 24;
  const auto backend = make_backend("cpu", kExact);
  const Model model(synthesize(ragged(), "f32"), *backend);
  const std::vector<Token> tokens = some_tokens(3 * kLength);
  const auto text = [&](size_t sequence) { return std::span(tokens).subspan(sequence * kLength, kLength); };
  std::vector<float> alone;
  for (size_t sequence = 0; sequence < 3; ++sequence) {
    Context context(model, {kLength, kLength, kLength});
    std::ranges::copy(context.forward(text(sequence), kLength), std::back_inserter(alone));
  }

  Context context(model, {kLength, 15, 2, 3});
  kernels::Random random(1);
  size_t compared = 0;
  for (size_t round = 0; round < 30; ++round) {
    std::vector<Segment> batch;
    std::vector<float> want;
    for (size_t i = 0, segments = 1 + random.below(3); i < segments; ++i) {
      const size_t sequence = (round + i) % 3;
      const size_t n = 1 + random.below(5);
      if (context.position(sequence) + n > kLength) context.rewind(random.below(kLength - n), sequence);
      const size_t end = context.position(sequence) + n;
      batch.push_back({sequence, text(sequence).first(end).last(n), random.below(n + 1)});
      std::ranges::copy(
          std::span(alone).first((sequence * kLength + end) * 301).last(batch.back().outputs * 301),
          std::back_inserter(want));
    }
    context.run(batch);
    for (size_t first = 0; first * 301 < want.size(); first += 2, ++compared) {
      const size_t rows = std::min<size_t>(2, want.size() / 301 - first);
      EXPECT_LT(distance(backend->read(context.logits(first, rows)),
                         std::span(want).subspan(first * 301, rows * 301)),
                1e-5);
    }
  }
  EXPECT_GT(compared, 30);
}

TEST_P(EachArchitecture, AllocatesNothingPerBatch) {
  const auto backend = make_backend("cpu", {});
  const Model model(synthesize(find_shape(GetParam()), "q4_k_m"), *backend);
  Context context(model, {32, 2, 2, 2});
  Sampler sampler({}, model.config.vocabulary);
  const std::vector<Token> tokens = some_tokens(32);
  const auto decode = [&] {
    for (size_t i = 0; i < tokens.size(); i += 2) {
      const std::array batch{Segment{0, {&tokens[i], 1}, 1}, Segment{1, {&tokens[i + 1], 1}, 1}};
      sampler.sample(context.forward(batch).last(model.config.vocabulary));
      sampler.sample(context.forward({&tokens[i], 1}, 1));
    }
    for (const size_t sequence : {0, 1}) context.rewind(0, sequence);
  };
  decode();  // the back end's scratch memory grows to what the busiest batch needs
  const size_t before = allocations;
  ASSERT_GT(before, 0);
  decode();
  EXPECT_EQ(allocations, before);
}

INSTANTIATE_TEST_SUITE_P(Toy, EachArchitecture,
                         testing::Values("toy", "toy-mixtral", "toy-qwen2", "toy-qwen2moe", "toy-qwen3",
                                         "toy-qwen3moe", "toy-gemma2", "toy-gemma3", "toy-gpt2"),
                         [](const auto& shape) {
                           std::string name = shape.param;
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

}  // namespace
}  // namespace inferlab::engine
