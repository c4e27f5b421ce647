// lab-worker-engine: prompt (pp) and generation (tg) tests, each at a depth.
#include <algorithm>

#include "engine/model/context.h"
#include "kernels/formats/random.h"
#include "runners/worker/serve.h"

namespace inferlab::worker {
namespace {

using engine::Model;
using engine::Role;

constexpr size_t kBatch = 512;

class EngineJob : public Job {
 protected:
  EngineJob(const Model& model, const TestName& test, size_t batch)
      : context_(model, {test.depth + test.tokens, batch}), tokens_(test.tokens), depth_(test.depth) {
    kernels::Random random(1);
    for (engine::Token& token : tokens_)
      token = static_cast<engine::Token>(random.below(model.config.vocabulary));
    // Filling the whole cache first keeps its page faults out of the slices.
    context_.pad_to(test.depth + test.tokens);
    context_.rewind(depth_);
    work = static_cast<double>(test.tokens);
    unit = "t/s";
    count_costs(model, batch);
  }

  void before_slice(size_t index) override {
    if (index == 0) context_.rewind(depth_);
  }

  engine::Context context_;
  std::vector<engine::Token> tokens_;

 private:
  // The arithmetic that a pass needs, and the bytes of weights and cache that it must read.
  void count_costs(const Model& model, size_t batch) {
    const engine::Config& c = model.config;
    const auto batches = static_cast<double>(kernels::ceil_div(tokens_.size(), batch));
    const double outputs = batch == 1 ? work : 1;
    for (const engine::TensorSpec& spec : tensor_specs(c)) {
      if (spec.rows == 1 || (spec.role == Role::embedding && !c.tied_output)) continue;
      const bool last_layer = spec.layer + 1 == c.layers && spec.role > Role::value;
      const bool outputs_only = last_layer || spec.role == Role::embedding || spec.role == Role::output;
      flops += 2 * static_cast<double>(spec.rows * spec.cols) * (outputs_only ? outputs : work);
      bytes +=
          static_cast<double>(model.gguf.tensors.at(spec.name).bytes()) * (outputs_only ? outputs : batches);
    }
    const double seen = (static_cast<double>(depth_) + (work + 1) / 2) * static_cast<double>(c.head_size);
    const auto earlier_layers = static_cast<double>(c.layers - 1);
    flops += 4 * seen * static_cast<double>(c.heads) * (earlier_layers * work + outputs);
    bytes += 4 * seen * static_cast<double>(c.kv_heads) * (earlier_layers * batches + outputs);
  }

  size_t depth_;
};

// A slice is a token.
class Generation final : public EngineJob {
 public:
  Generation(const Model& model, const TestName& test) : EngineJob(model, test, 1) {
    kinds.assign(test.tokens, 0);
    slice(0);
  }

  void slice(size_t index) override { context_.forward({&tokens_[index], 1}, 1); }
};

// A slice is one layer of one batch. The first takes in the embedding, and the last the output.
class Prompt final : public EngineJob {
 public:
  Prompt(const Model& model, const TestName& test)
      : EngineJob(model, test, kBatch), layers_(model.config.layers) {
    std::vector<std::string> types(layers_);
    for (const engine::TensorSpec& spec : tensor_specs(model.config)) {
      if (spec.role >= Role::attention_norm)
        types[spec.layer] += model.gguf.tensors.at(spec.name).format->name;
    }
    types.back() += "last";
    std::map<std::pair<size_t, std::string>, int> numbers;
    for (size_t first = 0; first < test.tokens; first += kBatch) {
      for (const std::string& layer : types)
        kinds.push_back(numbers.try_emplace({first, layer}, numbers.size()).first->second);
    }
    // One layer of each kind brings the buffers to their full size.
    for (size_t i = 0; i < layers_; ++i) {
      if (std::ranges::find(kinds, kinds[i]) == kinds.begin() + static_cast<ptrdiff_t>(i)) slice(i);
    }
  }

  void slice(size_t index) override {
    const size_t layer = index % layers_;
    const std::span rest = std::span(tokens_).subspan(index / layers_ * kBatch);
    if (layer == 0) context_.begin(rest.first(std::min(rest.size(), kBatch)), rest.size() <= kBatch ? 1 : 0);
    context_.run_layer(layer);
    if (layer + 1 == layers_) context_.finish();
  }

 private:
  size_t layers_;
};

JobMaker attach(engine::Backend& backend) {
  return
      [&backend, model = std::shared_ptr<Model>()](const Request& request) mutable -> std::unique_ptr<Job> {
        if (!model) model = std::make_shared<Model>(engine::read_gguf(request.input), backend);
        if (request.test.kind == "pp") return std::make_unique<Prompt>(*model, request.test);
        if (request.test.kind == "tg") return std::make_unique<Generation>(*model, request.test);
        throw Unsupported("this build does not know the test " + request.test.text());
      };
}

}  // namespace
}  // namespace inferlab::worker

int main() { return inferlab::worker::serve("model", inferlab::worker::attach); }
