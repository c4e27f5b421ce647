// The forward pass of every architecture.
#include <cmath>

#include "engine/model/context.h"

namespace inferlab::engine {

void Context::look_up_tokens(View out) {
  const Config& c = model_->config;
  const float scale = c.architecture.scaled_embedding ? std::sqrt(static_cast<float>(c.width)) : 1;
  const std::optional<kernels::Matrix>& tied = model_->tied_embeddings;
  if (!tied)
    return backend_->embed(*model_->ends[c.tied_output ? Role::output : Role::embedding].matrix, tokens_,
                           scale, out);
  const kernels::Matrix row{tied->format, 1, c.width, stored_row_.data(), tied->scale * scale};
  for (size_t t = 0; t < out.rows; ++t) {
    model_->gguf.copy(tied->row(tokens_[t]), stored_row_);
    row.decode_row(0, host_row_);
    backend_->write(out.slice(t, 1), host_row_);
  }
}

void Context::embed() {
  const size_t n = tokens_.size();
  look_up_tokens(residual_(n));
  if (const Model::Module& table = model_->ends[Role::positions]; table.matrix) {
    backend_->embed(*table.matrix, position_ids_, 1, normed_(n));
    backend_->add(normed_(n), {}, residual_(n));
  }
  for (const Turns& turns : turns_) {
    const Angles angles{turns.frequencies.get(), turns.rope.magnitude, turns.rope.pairing};
    for (const Run& run : runs_) backend_->turns(angles, run.position, run.rows(turns.rows(n)));
  }
}

void Context::run_layer(size_t index) {
  const Model::Modules& layer = model_->layers[index];
  const size_t n = tokens_.size();
  normalise(residual_(n), layer[Role::attention_norm], normed_(n));
  backend_->matmul(normed_(n), {layer[Role::query].into(queries_(n)), layer[Role::key].into(keys_(n)),
                                layer[Role::value].into(values_(n))});
  place_heads(keys_(n), layer[Role::key_norm], index);
  for (const Run& run : runs_) {
    backend_->store(cache(run, index), run.rows(keys_(n)), run.rows(values_(n)), run.position);
  }

  // Past its keys and values, the last layer matters only for the tokens whose logits are wanted.
  const bool last = index + 1 == model_->layers.size();
  if (last && output_rows_.empty()) return;
  const View x = last ? output_residual() : residual_(n);
  if (x.rows < n) backend_->gather(residual_(n), output_rows_, x);
  place_heads(queries_(n), layer[Role::query_norm], index);
  size_t row = 0;
  for (const Run& run : runs_) {
    const size_t wanted = last ? run.outputs : run.tokens;
    if (wanted == 0) continue;
    backend_->attention(cache(run, index), run.rows(queries_(n)).last(wanted),
                        run.position + run.tokens - wanted, attended_(n).slice(row, wanted));
    row += wanted;
  }
  add_branch(attended_(x.rows), layer[Role::attention_out], layer[Role::attention_post_norm], x);
  feed_forward(layer, x);
}

void Context::feed_forward(const Model::Modules& layer, View x) {
  const Config& c = model_->config;
  const kernels::Curve curve = c.architecture.gelu ? kernels::Curve::gelu : kernels::Curve::silu;
  const auto expansion = [&](Role gate, Role up) {
    return Expansion{layer[gate].matrix.get(), layer[up].matrix.get(), curve, layer[up].bias.get()};
  };
  const size_t n = x.rows;
  normalise(x, layer[Role::ffn_norm], normed_(n));
  if (c.experts == 0) {
    backend_->expand(normed_(n), expansion(Role::gate, Role::up), hidden_(n));
    add_branch(hidden_(n), layer[Role::down], layer[Role::ffn_post_norm], x);
    return;
  }
  backend_->matmul(normed_(n), {layer[Role::router].into(scores_(n))});
  backend_->mix_experts(
      normed_(n), scores_(n),
      {expansion(Role::gate, Role::up), layer[Role::down].matrix.get(), c.experts_used, c.normalise_experts},
      x);
  if (!c.architecture.shared_expert) return;
  const View gates{scores_.buffer.get(), n, 1};
  backend_->matmul(normed_(n), {layer[Role::shared_router].into(gates)});
  backend_->expand(normed_(n), expansion(Role::shared_gate, Role::shared_up), hidden_(n));
  backend_->matmul(hidden_(n), {layer[Role::shared_down].into(normed_(n))});
  backend_->add(normed_(n), gates, x);
}

View Context::logits(size_t first, size_t count) {
  check_outputs(first, count);
  if (count == 0) return logits_(0);
  normalise(output_residual().slice(first, count), model_->ends[Role::output_norm], normed_(count));
  Product output = model_->ends[Role::output].into(logits_(count));
  output.fine = true;  // or GPT-2's K-quants would have a perplexity over 20% higher
  backend_->matmul(normed_(count), {output});
  if (model_->config.logit_cap > 0) backend_->soft_cap(logits_(count), model_->config.logit_cap);
  return logits_(count);
}

void Context::normalise(View x, const Model::Module& norm, View out) {
  backend_->norm(x, {norm.gain.get(), norm.bias.get(), model_->config.norm_epsilon}, out);
}

// Gives queries or keys their norm and their positions.
void Context::place_heads(View x, const Model::Module& norm, size_t layer) {
  const Config& c = model_->config;
  if (norm.gain) normalise(x.cut(c.head_size), norm, x.cut(c.head_size));
  if (turns_.empty()) return;
  const Turns& turns = c.window_of(layer) > 0 ? turns_.back() : turns_.front();
  backend_->rope(x, turns.rows(x.rows), turns.rope.pairing);
}

// residual += post_norm(projection x)
void Context::add_branch(View x, const Model::Module& projection, const Model::Module& post_norm,
                         View residual) {
  if (!post_norm.gain) return backend_->matmul(x, {projection.onto(residual)});
  backend_->matmul(x, {projection.into(normed_(x.rows))});
  normalise(normed_(x.rows), post_norm, normed_(x.rows));
  backend_->add(normed_(x.rows), {}, residual);
}

}  // namespace inferlab::engine
