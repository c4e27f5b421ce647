#include "engine/model/context.h"

#include <atomic>
#include <cmath>
#include <complex>
#include <numeric>

#include "ci/testing.h"
#include "engine/convert/synth.h"
#include "engine/text/sampler.h"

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
using Vector = std::vector<double>;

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

// The architecture written out once more, token by token in doubles, with none of the engine's kernels.
class PlainLlama {
 public:
  explicit PlainLlama(Gguf gguf)
      : gguf_(std::move(gguf)), c_(read_config(gguf_)), keys_(c_.layers), values_(c_.layers) {}

  Vector next(Token token) {
    Vector x = row("token_embd", token);
    for (size_t l = 0; l < c_.layers; ++l) {
      const std::string block = "blk." + std::to_string(l) + ".";
      Vector h = normed(x, block + "attn_norm");
      const size_t position = keys_[l].size();
      keys_[l].push_back(turned(times(block + "attn_k", h), position));
      values_[l].push_back(times(block + "attn_v", h));
      add(x, times(block + "attn_output", attend(l, turned(times(block + "attn_q", h), position))));
      h = normed(x, block + "ffn_norm");
      Vector up = times(block + "ffn_up", h);
      for (size_t i = 0; const double g : times(block + "ffn_gate", h)) up[i++] *= g / (1 + std::exp(-g));
      add(x, times(block + "ffn_down", up));
    }
    return times(c_.tied_output ? "token_embd" : "output", normed(x, "output_norm"));
  }

 private:
  static void add(Vector& x, const Vector& y) { std::ranges::transform(x, y, x.begin(), std::plus{}); }
  static double dot(const double* a, const double* b, size_t n) {
    return std::inner_product(a, a + n, b, 0.0);
  }

  [[nodiscard]] Vector row(const std::string& name, size_t index) const {
    const kernels::Matrix& m = gguf_.tensors.at(name + ".weight");
    std::vector<float> values(m.cols);
    m.format->decode(m.row(index), values);
    return {values.begin(), values.end()};
  }
  [[nodiscard]] Vector times(const std::string& name, const Vector& x) const {
    Vector y(gguf_.tensors.at(name + ".weight").rows);
    for (size_t r = 0; r < y.size(); ++r) y[r] = dot(row(name, r).data(), x.data(), x.size());
    return y;
  }
  [[nodiscard]] Vector normed(Vector x, const std::string& name) const {
    const double rms =
        std::sqrt(dot(x.data(), x.data(), x.size()) / static_cast<double>(x.size()) + c_.norm_epsilon);
    for (size_t i = 0; const double gain : row(name, 0)) x[i++] *= gain / rms;
    return x;
  }
  [[nodiscard]] Vector turned(Vector x, size_t position) const {
    for (size_t i = 0; i < x.size(); i += 2) {
      const double exponent = static_cast<double>(i % c_.head_size) / static_cast<double>(c_.head_size);
      const auto z = std::complex(x[i], x[i + 1]) *
                     std::polar(1.0, static_cast<double>(position) / std::pow(c_.rope_base, exponent));
      x[i] = z.real();
      x[i + 1] = z.imag();
    }
    return x;
  }
  [[nodiscard]] Vector attend(size_t layer, const Vector& query) const {
    const size_t n = c_.head_size;
    Vector out(query.size());
    for (size_t head = 0; head < c_.heads; ++head) {
      const size_t at = head / (c_.heads / c_.kv_heads) * n;
      Vector weights;
      for (const Vector& key : keys_[layer]) {
        weights.push_back(std::exp(dot(&query[head * n], &key[at], n) / std::sqrt(n)));
      }
      const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
      for (size_t p = 0; p < weights.size(); ++p) {
        for (size_t i = 0; i < n; ++i) out[head * n + i] += weights[p] / total * values_[layer][p][at + i];
      }
    }
    return out;
  }

  Gguf gguf_;
  Config c_;
  std::vector<std::vector<Vector>> keys_, values_;
};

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

TEST_F(ContextTest, MatchesAPlainImplementationAtEveryBatchSize) {
  for (const Config& config : {kRagged, find_shape("toy")}) {
    const Gguf gguf = synthesize(config, "f32");
    PlainLlama plain(gguf);
    Vector want;
    for (const Token token : some_tokens(21)) want = plain.next(token);
    for (const size_t batch : {1, 4, 8, 64}) {
      // What is left is the rounding of the cache to f16.
      EXPECT_LT(distance(logits(gguf, {}, batch), want), 5e-4) << batch;
      EXPECT_LT(distance(logits(gguf, {kernels::Isa::scalar}, batch), want), 5e-4) << batch;
    }
  }
}

TEST_F(ContextTest, EveryTypeStaysCloseToTheScalarReference) {
  for (const Mix& mix : mixes()) {
    const Gguf gguf = synthesize(find_shape("toy"), mix.name);
    const std::vector<float> want = logits(gguf, {kernels::Isa::scalar}, 64);
    for (const size_t batch : {1, 64}) {
      EXPECT_LT(distance(logits(gguf, {}, batch), want), mix.base->quantised() ? 0.03 : 5e-4) << mix.name;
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

TEST_F(ContextTest, AllocatesNothingPerToken) {
  const auto backend = make_backend("cpu", {});
  const Model model(synthesize(find_shape("toy"), "q4_k_m"), *backend);
  Context context(model, {64});
  Sampler sampler({}, model.config.vocabulary);
  Token token = sampler.sample(context.evaluate(some_tokens(1)));
  const size_t before = allocations;
  ASSERT_GT(before, 0);
  while (context.position() < 64) token = sampler.sample(context.forward({&token, 1}, 1));
  EXPECT_EQ(allocations, before);
}

TEST_F(ContextTest, RefusesModelsThatItWouldGetWrong) {
  const Gguf good = synthesize(kRagged, "f32");
  const auto error = [&](const auto& change) {
    Gguf gguf = good;
    change(gguf);
    return error_from([&] { read_config(gguf); });
  };
  EXPECT_THAT(error([](Gguf& g) { g.metadata.set_text("general.architecture", "mamba"); }),
              HasSubstr("mamba"));
  EXPECT_THAT(error([](Gguf& g) { g.metadata.set_real("llama.rope.scaling.factor", 4); }),
              HasSubstr("RoPE scaling"));
  EXPECT_THAT(error([](Gguf& g) { g.metadata.set_count("llama.attention.head_count", 0); }),
              HasSubstr("head_count is 0"));
  EXPECT_THAT(error([](Gguf& g) { g.tensors.erase("blk.1.ffn_up.weight"); }),
              HasSubstr("blk.1.ffn_up.weight is missing"));
  EXPECT_THAT(error([](Gguf& g) { g.tensors["blk.0.attn_q.bias"] = {}; }),
              HasSubstr("attn_q.bias is not part"));
  EXPECT_THAT(error([](Gguf& g) { --g.tensors["blk.0.attn_k.weight"].rows; }), HasSubstr("is 23 by 72"));
}

}  // namespace
}  // namespace inferlab::engine
