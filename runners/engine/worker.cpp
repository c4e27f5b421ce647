// lab-worker-engine: prompt (pp) and generation (tg, np) at a depth, loading, time to first token, sampling,
// and evaluation.
#include <fmt/format.h>

#include <algorithm>

#include "engine/model/context.h"
#include "engine/text/sampler.h"
#include "runners/engine/evaluation.h"
#include "runners/worker/tokens.h"

namespace inferlab::worker {
namespace {

using engine::Context;
using engine::Model;
using engine::Token;

constexpr size_t kParallelSteps = 8;

class TokenJob : public Job {
 public:
  Output output() override { return teacher_forced(*model_, pass_); }

 protected:
  TokenJob(const Model& model, const Request& request, const Pass& pass)
      : pass_(pass),
        tokens_(seeded_tokens(pass.tokens * pass.sequences, model.config.vocabulary)),
        model_(&model) {
    work = static_cast<double>(tokens_.size());
    unit = "t/s";
    add_costs(model, request, pass, 1, *this);
  }

  // Filling the whole cache keeps its page faults out of the slices.
  void fill_cache() {
    const size_t n = pass_.sequences;
    context_.emplace(*model_, engine::ContextOptions{pass_.depth + pass_.tokens, pass_.batch * n, n, n});
    for (size_t s = 0; s < n; ++s) context_->pad_to(pass_.depth + pass_.tokens, s);
    before_slice(0);
  }

  void before_slice(size_t index) override {
    for (size_t s = 0; index == 0 && s < pass_.sequences; ++s) context_->rewind(pass_.depth, s);
  }

  Pass pass_;
  std::optional<Context> context_;
  std::vector<Token> tokens_;

 private:
  const Model* model_;
};

// A slice is one token of each sequence.
class Generation final : public TokenJob {
 public:
  Generation(const Model& model, const Request& request, size_t steps, size_t sequences)
      : TokenJob(model, request, {steps, 1, steps, request.test.depth, sequences}), batch_(sequences) {
    kinds.assign(steps, 0);
  }

  void warm_up() override {
    fill_cache();
    slice(0);
  }

  void slice(size_t index) override {
    for (size_t s = 0; s < batch_.size(); ++s) batch_[s] = {s, {&tokens_[s * pass_.tokens + index], 1}, 1};
    context_->forward(batch_);
  }

 private:
  std::vector<engine::Segment> batch_;
};

// A slice is one layer of one batch. The first takes in the embedding, and the last the output.
class Prompt final : public TokenJob {
 public:
  Prompt(const Model& model, const Request& request)
      : TokenJob(model, request, {request.test.tokens, kBatch, 1, request.test.depth}),
        layers_(model.config.layers) {
    const engine::Config& c = model.config;
    // Each layer sends the tokens to its experts in its own way.
    std::vector<std::string> types(layers_);
    for (size_t i = 0; i < layers_; ++i)
      types[i] = fmt::format("{} {} ", c.window_of(i), c.experts > 0 ? i : 0);
    for (const engine::TensorSpec& spec : tensor_specs(c)) {
      if (spec.in_layer()) types[spec.layer] += model.gguf.tensors.at(spec.name).format->name;
    }
    types.back() += "last";
    std::map<std::pair<size_t, std::string>, int> numbers;
    kinds.clear();
    for (size_t first = 0; first < pass_.tokens; first += kBatch) {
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
    return teacher_forced(Model(engine::read_gguf(file_), *backend_), {std::max(tokens_, kCheckedRows)});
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
        if (test.kind == "pp") return std::make_unique<Prompt>(*model, request);
        if (test.kind == "tg") return std::make_unique<Generation>(*model, request, test.tokens, 1);
        if (test.kind == "np")
          return std::make_unique<Generation>(*model, request, kParallelSteps, test.tokens);
        if (std::unique_ptr<Job> job = evaluation_job(*model, request)) return job;
        throw Unsupported("this build does not know the test " + test.text());
      };
}

}  // namespace
}  // namespace inferlab::worker

int main() { return inferlab::worker::serve("model", inferlab::worker::attach); }
