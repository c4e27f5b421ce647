// Memory, sequences and batches. The arithmetic is in forward.cpp.
#include "engine/model/context.h"

#include <utility>

#include "engine/error.h"
#include "kernels/formats/random.h"

namespace inferlab::engine {

Context::Context(const Model& model, const ContextOptions& options)
    : model_(&model), backend_(model.backend), options_(options) {
  const Config& c = model.config;
  const Positions positions = c.architecture.positions;
  if (options.capacity == 0 || options.capacity > kLargestCapacity || options.batch == 0) {
    throw Error("the context should hold from 1 to {} tokens, and a batch at least 1", kLargestCapacity);
  }
  if (options.sequences == 0 || options.sequences > kMostSequences) {
    throw Error("there should be from 1 to {} sequences", kMostSequences);
  }
  if (positions == Positions::learned && options.capacity > c.trained_context) {
    throw Error("this model has learned only {} positions, so its context cannot hold {}", c.trained_context,
                options.capacity);
  }
  const size_t batch = options_.batch = std::min(options.batch, options.capacity * options.sequences);
  options_.outputs = std::min(options.outputs, batch);

  sequences_.resize(options.sequences);
  for (Sequence& sequence : sequences_) {
    for (size_t layer = 0; layer < c.layers; ++layer) {
      sequence.caches.push_back(backend_->allocate_cache({c.heads, c.kv_heads, c.head_size, options.capacity,
                                                          c.window_of(layer), c.query_scale(), c.score_cap}));
    }
  }
  for (Activations* each : {&residual_, &picked_, &normed_}) *each = allocate(batch, c.width);
  for (Activations* each : {&queries_, &attended_}) *each = allocate(batch, c.heads * c.head_size);
  for (Activations* each : {&keys_, &values_}) *each = allocate(batch, c.kv_heads * c.head_size);
  hidden_ = allocate(batch, c.experts == 0 ? c.ffn_width : c.shared_ffn_width);
  scores_ = allocate(batch, c.experts);
  logits_ = allocate(options_.outputs, c.vocabulary);
  runs_.reserve(options.sequences);
  tokens_.reserve(batch);
  position_ids_.reserve(batch);
  output_rows_.reserve(batch);
  host_row_.resize(c.width);
  if (model.tied_embeddings) stored_row_.resize(model.tied_embeddings->row_bytes());

  if (positions == Positions::learned) return;
  for (const bool windowed : {false, c.window > 0}) {
    Rope rope = make_rope(c, windowed, model.rope_factors);
    if (turns_.empty() || rope != turns_.front().rope) {
      turns_.push_back({rope, backend_->buffer_of(rope.frequencies), allocate(batch, c.head_size)});
    }
  }
}

Context::Activations Context::allocate(size_t rows, size_t width) {
  return {rows * width > 0 ? backend_->allocate(rows * width) : nullptr, width};
}

size_t Context::position(size_t sequence) const {
  if (sequence >= sequences_.size()) {
    throw Error("there is no sequence {} in a context of {} sequences", sequence, sequences_.size());
  }
  return sequences_[sequence].position;
}

void Context::check_room(size_t sequence, size_t tokens) const {
  if (tokens > options_.capacity - position(sequence)) {
    throw Error("{} tokens do not fit a context of {}; ask for a larger one", position(sequence) + tokens,
                options_.capacity);
  }
}

void Context::check_outputs(size_t first, size_t count) const {
  if (count > options_.outputs) {
    throw Error("{} rows of logits do not fit this context, which holds {}", count, options_.outputs);
  }
  if (first > output_rows_.size() || count > output_rows_.size() - first) {
    throw Error("the batch has only {} outputs", output_rows_.size());
  }
}

void Context::check(std::span<const Segment> batch) {
  ++batch_number_;
  size_t total = 0;
  for (const auto& [sequence, tokens, outputs] : batch) {
    check_room(sequence, tokens.size());
    if (std::exchange(sequences_[sequence].last_batch, batch_number_) == batch_number_) {
      throw Error("a batch has two segments of sequence {}", sequence);
    }
    if (tokens.empty() || outputs > tokens.size()) {
      throw Error("a segment cannot have {} tokens and {} outputs", tokens.size(), outputs);
    }
    for (const Token token : tokens) {
      if (static_cast<size_t>(token) >= model_->config.vocabulary) {
        throw Error("token {} is not in the vocabulary", token);
      }
    }
    total += tokens.size();
  }
  if (total == 0 || total > options_.batch) {
    throw Error("a batch has {} tokens, and should have from 1 to {}", total, options_.batch);
  }
}

void Context::begin(std::span<const Segment> batch) {
  check(batch);
  runs_.clear();
  tokens_.clear();
  position_ids_.clear();
  output_rows_.clear();
  for (const auto& [sequence, tokens, outputs] : batch) {
    const size_t start = position(sequence);
    runs_.push_back({sequence, start, tokens_.size(), tokens.size(), outputs});
    for (size_t i = 0; i < tokens.size(); ++i) {
      if (i + outputs >= tokens.size()) output_rows_.push_back(tokens_.size());
      tokens_.push_back(tokens[i]);
      position_ids_.push_back(static_cast<Token>(start + i));
    }
  }
  embed();
}

void Context::advance() {
  for (const Run& run : runs_) sequences_[run.sequence].position = run.position + run.tokens;
}

std::span<const float> Context::finish() {
  const View all = logits(0, output_rows_.size());
  advance();
  return all.rows == 0 ? std::span<const float>() : backend_->read(all);
}

void Context::run(std::span<const Segment> batch) {
  begin(batch);
  for (size_t layer = 0; layer < model_->layers.size(); ++layer) run_layer(layer);
  advance();
}

std::span<const float> Context::forward(std::span<const Segment> batch) {
  begin(batch);
  for (size_t layer = 0; layer < model_->layers.size(); ++layer) run_layer(layer);
  return finish();
}

std::span<const float> Context::evaluate(std::span<const Token> tokens, size_t sequence) {
  check_room(sequence, tokens.size());
  for (; tokens.size() > options_.batch; tokens = tokens.subspan(options_.batch)) {
    run(std::array{Segment{sequence, tokens.first(options_.batch), 0}});
  }
  return forward(std::array{Segment{sequence, tokens, 1}});
}

void Context::rewind(size_t position, size_t sequence) {
  if (position < this->position(sequence)) sequences_[sequence].position = position;
}

void Context::pad_to(size_t position, size_t sequence) {
  if (position <= this->position(sequence)) return;
  size_t& end = sequences_[sequence].position;
  check_room(sequence, position - end);
  // Each position takes a stretch of one pool, so the values do not depend on the batch size.
  constexpr size_t kStarts = 1 << 14;
  const size_t width = keys_.width;
  const std::vector<float> pool = kernels::Random(1).normals(kStarts + 2 * width);
  while (end < position) {
    const size_t n = std::min(options_.batch, position - end);
    for (size_t i = 0; i < n; ++i) {
      const std::span stretch = std::span(pool).subspan(kernels::Random(end + i).below(kStarts), 2 * width);
      backend_->write(keys_(n).slice(i, 1), stretch.first(width));
      backend_->write(values_(n).slice(i, 1), stretch.last(width));
    }
    for (const auto& cache : sequences_[sequence].caches) backend_->store(*cache, keys_(n), values_(n), end);
    end += n;
  }
}

}  // namespace inferlab::engine
