// lab-worker-engine: prompt (pp) and generation (tg) at a depth, loading, time to first token, and sampling.
#include <algorithm>

#include "engine/model/context.h"
#include "engine/text/sampler.h"
#include "runners/worker/on_backend.h"
#include "runners/worker/tokens.h"

namespace inferlab::worker {
namespace {

using engine::Context;
using engine::Model;
using engine::Role;
using engine::Token;

constexpr size_t kBatch = 512;

struct Costs {
  double flops, int_flops, bytes, footprint;
};

// The arithmetic that a pass needs, and the bytes of weights and cache that it must read.
Costs costs(const Model& model, const TestName& test, size_t batch) {
  const engine::Config& c = model.config;
  const auto tokens = static_cast<double>(test.tokens);
  const auto batches = static_cast<double>(kernels::ceil_div(test.tokens, batch));
  const double outputs = batch == 1 ? tokens : 1;
  double flops = 0;
  double int_flops = 0;
  double bytes = 0;
  for (const engine::TensorSpec& spec : tensor_specs(c)) {
    if (spec.rows == 1 || (spec.role == Role::embedding && !c.tied_output)) continue;
    const bool last_layer = spec.layer + 1 == c.layers && spec.in_layer() && !spec.feeds_cache();
    const bool outputs_only = last_layer || spec.role == Role::embedding || spec.role == Role::output;
    const kernels::Matrix& matrix = model.gguf.tensors.at(spec.name);
    const double products =
        2 * static_cast<double>(spec.rows * spec.cols) * (outputs_only ? outputs : tokens);
    flops += products;
    int_flops += matrix.format->quantised() ? products : 0;
    bytes += static_cast<double>(matrix.bytes()) * (outputs_only ? outputs : batches);
  }
  const double seen = (static_cast<double>(test.depth) + (tokens + 1) / 2) * static_cast<double>(c.head_size);
  const auto earlier_layers = static_cast<double>(c.layers - 1);
  flops += 4 * seen * static_cast<double>(c.heads) * (earlier_layers * tokens + outputs);
  bytes += 4 * seen * static_cast<double>(c.kv_heads) * (earlier_layers * batches + outputs);
  return {flops, int_flops, bytes, bytes / batches};
}

// The logits of the last tokens of a test, which is repeated if it is short. The scalar kernels have to do
// the same as the reference, so a long test is cut to what they finish in about ten seconds.
Output teacher_forced(const Model& model, TestName test, size_t batch) {
  constexpr double kMostFlops = 2e11;
  batch = std::min(batch, test.tokens);
  if (batch < kCheckedRows) test.tokens = kernels::round_up(kCheckedRows, batch);
  while (test.tokens >= 2 * kCheckedRows && costs(model, test, batch).flops > kMostFlops) test.tokens /= 2;
  Context context(model, {test.depth + test.tokens, batch, kCheckedRows});
  context.pad_to(test.depth);
  const std::vector<Token> tokens = seeded_tokens(test.tokens, model.config.vocabulary);
  Output output{{}, model.config.vocabulary};
  for (std::span rest(tokens); !rest.empty(); rest = rest.subspan(std::min(batch, rest.size()))) {
    const size_t n = std::min(batch, rest.size());
    std::ranges::copy(context.forward(rest.first(n), std::min(n, kCheckedRows)),
                      std::back_inserter(output.values));
  }
  return output;
}

class TokenJob : public Job {
 public:
  Output output() override { return teacher_forced(*model_, test_, batch_); }

 protected:
  TokenJob(const Model& model, const TestName& test, size_t batch)
      : tokens_(seeded_tokens(test.tokens, model.config.vocabulary)),
        model_(&model),
        test_(test),
        batch_(batch) {
    work = static_cast<double>(test.tokens);
    unit = "t/s";
    const Costs needs = costs(model, test, batch);
    flops = needs.flops;
    int_flops = needs.int_flops;
    bytes = needs.bytes;
    footprint = needs.footprint;
  }

  // Filling the whole cache keeps its page faults out of the slices.
  void fill_cache() {
    context_.emplace(*model_, engine::ContextOptions{test_.depth + test_.tokens, batch_});
    context_->pad_to(test_.depth + test_.tokens);
    before_slice(0);
  }

  void before_slice(size_t index) override {
    if (index == 0) context_->rewind(test_.depth);
  }

  std::optional<Context> context_;
  std::vector<Token> tokens_;

 private:
  const Model* model_;
  TestName test_;
  size_t batch_;
};

// A slice is a token.
class Generation final : public TokenJob {
 public:
  Generation(const Model& model, const TestName& test) : TokenJob(model, test, 1) {
    kinds.assign(test.tokens, 0);
  }

  void warm_up() override {
    fill_cache();
    slice(0);
  }
  void slice(size_t index) override { context_->forward({&tokens_[index], 1}, 1); }
};

// A slice is one layer of one batch. The first takes in the embedding, and the last the output.
class Prompt final : public TokenJob {
 public:
  Prompt(const Model& model, const TestName& test)
      : TokenJob(model, test, kBatch), layers_(model.config.layers) {
    std::vector<std::string> types(layers_);
    for (const engine::TensorSpec& spec : tensor_specs(model.config)) {
      if (spec.role >= Role::attention_norm) {
        types[spec.layer] += model.gguf.tensors.at(spec.name).format->name;
      }
    }
    types.back() += "last";
    std::map<std::pair<size_t, std::string>, int> numbers;
    kinds.clear();
    for (size_t first = 0; first < test.tokens; first += kBatch) {
      for (const std::string& layer : types) {
        kinds.push_back(numbers.try_emplace({first, layer}, numbers.size()).first->second);
      }
    }
  }

  // One layer of each kind brings the buffers to their full size.
  void warm_up() override {
    fill_cache();
    for (size_t i = 0; i < layers_; ++i) {
      if (std::ranges::find(kinds, kinds[i]) == kinds.begin() + static_cast<ptrdiff_t>(i)) slice(i);
    }
  }

  void slice(size_t index) override {
    const size_t layer = index % layers_;
    const std::span rest = std::span(tokens_).subspan(index / layers_ * kBatch);
    if (layer == 0) context_->begin(rest.first(std::min(rest.size(), kBatch)), rest.size() <= kBatch ? 1 : 0);
    context_->run_layer(layer);
    if (layer + 1 == layers_) context_->finish();
  }

 private:
  size_t layers_;
};

// A slice opens the file, which the system has cached, and loads it. With a prompt, it goes on to the first
// token.
class Start final : public Job {
 public:
  Start(engine::Backend& backend, const Request& request)
      : backend_(&backend), file_(request.input), tokens_(request.test.tokens) {
    unit = "ms";
    floor = 0.01;
  }

  void before_slice(size_t /*index*/) override {
    context_.reset();
    model_.reset();
  }

  void slice(size_t /*index*/) override {
    const Model& model = model_.emplace(engine::read_gguf(file_), *backend_);
    if (tokens_ == 0) return;
    context_.emplace(model, engine::ContextOptions{tokens_, kBatch});
    engine::Sampler({}, model.config.vocabulary)
        .sample(context_->evaluate(seeded_tokens(tokens_, model.config.vocabulary)));
  }

  Output output() override {
    return teacher_forced(Model(engine::read_gguf(file_), *backend_),
                          {"pp", std::max(tokens_, kCheckedRows), 0}, kBatch);
  }

 private:
  engine::Backend* backend_;
  std::string file_;
  size_t tokens_;
  std::optional<Model> model_;
  std::optional<Context> context_;
};

JobMaker attach(engine::Backend& backend) {
  return
      [&backend, model = std::shared_ptr<Model>()](const Request& request) mutable -> std::unique_ptr<Job> {
        const TestName& test = request.test;
        if (test.kind == "sample") {
          const size_t vocabulary = read_config(engine::read_gguf(request.input)).vocabulary;
          return sampling_job(vocabulary, test.tokens,
                              [sampler = engine::Sampler({}, vocabulary)](
                                  std::span<const float> logits) mutable { sampler.sample(logits); });
        }
        if (test.kind == "load" || test.kind == "ttft") {
          model.reset();
          return std::make_unique<Start>(backend, request);
        }
        if (!model) model = std::make_shared<Model>(engine::read_gguf(request.input), backend);
        if (test.kind == "pp") return std::make_unique<Prompt>(*model, test);
        if (test.kind == "tg") return std::make_unique<Generation>(*model, test);
        throw Unsupported("this build does not know the test " + test.text());
      };
}

}  // namespace
}  // namespace inferlab::worker

int main() { return inferlab::worker::serve("model", inferlab::worker::attach); }
