#include "engine/model/context.h"

#include <cmath>

#include "engine/error.h"
#include "kernels/formats/random.h"

namespace inferlab::engine {

void Context::begin(std::span<const Token> tokens, size_t outputs) {
  if (tokens.empty() || tokens.size() > options_.batch ||
      outputs > std::min(tokens.size(), options_.outputs)) {
    throw Error("a batch of {} tokens with {} outputs does not fit this context", tokens.size(), outputs);
  }
  check_room(tokens.size());
  for (const Token token : tokens) {
    if (static_cast<size_t>(token) >= model_->config.vocabulary) {
      throw Error("token {} is not in the vocabulary", token);
    }
  }
  tokens_ = tokens.size();
  outputs_ = outputs;
  backend_->embed(*model_->embedding, tokens, 1, residual_(tokens_));
}

void Context::run_layer(size_t index) {
  Backend& device = *backend_;
  const Model::Layer& layer = model_->layers[index];
  const float epsilon = model_->config.norm_epsilon;
  KvCache& cache = *caches_[index];
  const size_t n = tokens_;
  const View turns = turns_(position_ + n).last(n);

  device.norm(residual_(n), {layer.attention_norm.get(), nullptr, epsilon}, normed_(n));
  device.matmul(
      normed_(n),
      {{layer.query.get(), queries_(n)}, {layer.key.get(), keys_(n)}, {layer.value.get(), values_(n)}});
  device.rope(keys_(n), turns, kernels::Pairing::neighbours);
  device.store(cache, keys_(n), values_(n), position_);

  // Past its keys and values, the last layer matters only for the tokens whose logits are wanted.
  const size_t m = index + 1 == caches_.size() ? outputs_ : n;
  if (m == 0) return;
  const View x = residual_(n).last(m);
  const View queries = queries_(n).last(m);
  device.rope(queries, turns.last(m), kernels::Pairing::neighbours);
  device.attention(cache, queries, position_ + n - m, attended_(m));
  device.matmul(attended_(m), {{.weights = layer.attention_out.get(), .out = x, .accumulate = true}});

  device.norm(x, {layer.ffn_norm.get(), nullptr, epsilon}, normed_(m));
  device.expand(normed_(m), {layer.gate.get(), layer.up.get()}, hidden_(m));
  device.matmul(hidden_(m), {{.weights = layer.down.get(), .out = x, .accumulate = true}});
}

std::span<const float> Context::finish() {
  position_ += tokens_;
  const std::span logits = std::span(host_logits_).first(outputs_ * logits_.width);
  if (outputs_ == 0) return logits;
  backend_->norm(residual_(tokens_).last(outputs_),
                 {model_->output_norm.get(), nullptr, model_->config.norm_epsilon}, normed_(outputs_));
  backend_->matmul(normed_(outputs_), {{model_->output.get(), logits_(outputs_)}});
  std::ranges::copy(backend_->read(logits_(outputs_)), logits.begin());
  return logits;
}

std::span<const float> Context::forward(std::span<const Token> tokens, size_t outputs) {
  begin(tokens, outputs);
  for (size_t layer = 0; layer < caches_.size(); ++layer) run_layer(layer);
  return finish();
}

std::span<const float> Context::evaluate(std::span<const Token> tokens) {
  check_room(tokens.size());
  for (; tokens.size() > options_.batch; tokens = tokens.subspan(options_.batch)) {
    forward(tokens.first(options_.batch), 0);
  }
  return forward(tokens, 1);
}

Context::Context(const Model& model, const ContextOptions& options)
    : model_(&model), backend_(model.backend), options_(options) {
  const Config& c = model.config;
  if (options.capacity == 0 || options.capacity > kLargestCapacity || options.batch == 0) {
    throw Error("the context should hold from 1 to {} tokens, and a batch at least 1", kLargestCapacity);
  }
  const size_t batch = options_.batch = std::min(options.batch, options.capacity);
  for (size_t i = 0; i < c.layers; ++i) {
    caches_.push_back(backend_->allocate_cache({c.heads, c.kv_heads, c.head_size, options.capacity}));
  }
  residual_ = allocate(batch, c.width);
  normed_ = allocate(batch, c.width);
  queries_ = allocate(batch, c.heads * c.head_size);
  keys_ = allocate(batch, c.kv_heads * c.head_size);
  values_ = allocate(batch, c.kv_heads * c.head_size);
  attended_ = allocate(batch, c.heads * c.head_size);
  hidden_ = allocate(batch, c.ffn_width);
  logits_ = allocate(options.outputs, c.vocabulary);
  host_logits_.resize(options.outputs * c.vocabulary);

  std::vector<float> turns;
  turns.reserve(options.capacity * c.head_size);
  for (size_t position = 0; position < options.capacity; ++position) {
    for (const float frequency : model.rope_frequencies) {
      const float angle = static_cast<float>(position) * frequency;
      turns.insert(turns.end(), {std::cos(angle), std::sin(angle)});
    }
  }
  turns_ = {backend_->buffer_of(turns), c.head_size};
}

Context::Activations Context::allocate(size_t rows, size_t width) {
  return {backend_->allocate(rows * width), width};
}

void Context::check_room(size_t tokens) const {
  if (tokens > options_.capacity - position_) {
    throw Error("{} tokens do not fit a context of {}; ask for a larger one", position_ + tokens,
                options_.capacity);
  }
}

void Context::pad_to(size_t position) {
  if (position <= position_) return;
  check_room(position - position_);
  // Each position takes a stretch of one pool, so the values do not depend on the batch size.
  constexpr size_t kStarts = 1 << 14;
  const size_t width = keys_.width;
  const std::vector<float> pool = kernels::Random(1).normals(kStarts + 2 * width);
  while (position_ < position) {
    const size_t n = std::min(options_.batch, position - position_);
    for (size_t i = 0; i < n; ++i) {
      const std::span stretch =
          std::span(pool).subspan(kernels::Random(position_ + i).below(kStarts), 2 * width);
      backend_->write(keys_(n).slice(i, 1), stretch.first(width));
      backend_->write(values_(n).slice(i, 1), stretch.last(width));
    }
    for (const auto& cache : caches_) backend_->store(*cache, keys_(n), values_(n), position_);
    position_ += n;
  }
}

}  // namespace inferlab::engine
