#pragma once

#include "engine/model/model.h"
#include "engine/model/rope.h"

namespace inferlab::engine {

struct ContextOptions {
  size_t capacity;     // positions in each sequence's KV cache
  size_t batch = 512;  // tokens that go through the layers together, of all sequences
  size_t outputs = 1;  // the most rows of logits that are wanted at a time
  size_t sequences = 1;
};

// Tokens that extend one sequence. A batch has at most one segment for each sequence.
struct Segment {
  size_t sequence;
  std::span<const Token> tokens;
  size_t outputs;  // of its last tokens, whose logits are wanted
};

// Sequences, their KV caches, and the forward pass that extends them. Memory is taken up front.
// A batch's outputs are numbered segment after segment, and are kept until the next batch begins.
// Logits on the host are valid until the back end's next operation.
class Context {
 public:
  static constexpr size_t kLargestCapacity = 1 << 24;
  static constexpr size_t kMostSequences = 1 << 10;

  Context(const Model& model, const ContextOptions& options);

  [[nodiscard]] size_t position(size_t sequence = 0) const;
  [[nodiscard]] size_t batch() const { return options_.batch; }

  // Appends tokens, in batches, and returns the last one's logits.
  std::span<const float> evaluate(std::span<const Token> tokens, size_t sequence = 0);

  // One batch. Returns the logits of its outputs, row by row.
  std::span<const float> forward(std::span<const Segment> batch);
  std::span<const float> forward(std::span<const Token> tokens, size_t outputs) {
    return forward(std::array{Segment{0, tokens, outputs}});
  }

  // One batch with any number of outputs, of which it keeps the final hidden rows.
  void run(std::span<const Segment> batch);
  // Computes the logits of up to ContextOptions::outputs of them, on the device. The caller may change the
  // result, which is valid until the next call.
  View logits(size_t first, size_t count);

  // The steps of forward(), so that a benchmark can time a long prompt layer by layer.
  void begin(std::span<const Segment> batch);
  void begin(std::span<const Token> tokens, size_t outputs) {
    begin(std::array{Segment{0, tokens, outputs}});
  }
  void run_layer(size_t index);
  std::span<const float> finish();

  // Forgets every position from this one on.
  void rewind(size_t position, size_t sequence = 0);

  // Extends the cache with seeded keys and values. Later tokens then cost what they would after a real
  // prompt of that length, which would take far longer to run.
  void pad_to(size_t position, size_t sequence = 0);

 private:
  // Rows [0, rows) of a buffer.
  struct Activations {
    std::unique_ptr<Buffer> buffer;
    size_t width = 0;

    View operator()(size_t rows) const { return {buffer.get(), rows, width}; }
  };

  struct Sequence {
    std::vector<std::unique_ptr<KvCache>> caches;  // by layer
    size_t position = 0;
    size_t last_batch = 0;  // the number of the last batch that named it
  };

  // A segment's place in the batch under way.
  struct Run {
    size_t sequence, position, first_row, tokens, outputs;

    [[nodiscard]] View rows(View batch) const { return batch.slice(first_row, tokens); }
  };

  struct Turns {
    Rope rope;
    std::unique_ptr<Buffer> frequencies;
    Activations rows;  // its cosines and sines for each token of the batch
  };

  void look_up_tokens(View out);
  void embed();
  void feed_forward(const Model::Modules& layer, View x);
  void normalise(View x, const Model::Module& norm, View out);
  void place_heads(View x, const Model::Module& norm, size_t layer);
  void add_branch(View x, const Model::Module& projection, const Model::Module& post_norm, View residual);
  void advance();

  Activations allocate(size_t rows, size_t width);
  KvCache& cache(const Run& run, size_t layer) { return *sequences_[run.sequence].caches[layer]; }
  [[nodiscard]] View output_residual() const {
    return (output_rows_.size() == tokens_.size() ? residual_ : picked_)(output_rows_.size());
  }
  void check(std::span<const Segment> batch);
  void check_room(size_t sequence, size_t tokens) const;
  void check_outputs(size_t first, size_t count) const;

  const Model* model_;
  Backend* backend_;
  ContextOptions options_;
  std::vector<Sequence> sequences_;
  std::vector<Turns> turns_;  // of layers with no window, then of the others if theirs differ
  Activations residual_, picked_, normed_, queries_, keys_, values_, attended_, hidden_, scores_, logits_;

  // The batch under way.
  size_t batch_number_ = 0;
  std::vector<Run> runs_;
  std::vector<Token> tokens_, position_ids_;
  std::vector<size_t> output_rows_;
  std::vector<float> host_row_;
  std::vector<std::byte> stored_row_;
};

}  // namespace inferlab::engine
