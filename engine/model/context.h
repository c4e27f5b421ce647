#pragma once

#include "engine/model/model.h"

namespace inferlab::engine {

struct ContextOptions {
  size_t capacity;     // positions in the KV cache
  size_t batch = 512;  // tokens that go through the layers together
  size_t outputs = 1;  // the most tokens of a batch whose logits are wanted
};

// One sequence: its KV cache, and the forward pass that extends it. Memory is taken up front.
class Context {
 public:
  static constexpr size_t kLargestCapacity = 1 << 24;

  Context(const Model& model, const ContextOptions& options);

  [[nodiscard]] size_t position() const { return position_; }
  [[nodiscard]] size_t batch() const { return options_.batch; }

  // Appends tokens, in batches, and returns the last one's logits. They are valid until the next call.
  std::span<const float> evaluate(std::span<const Token> tokens);

  // One batch. Returns the logits of its last `outputs` tokens, row by row.
  std::span<const float> forward(std::span<const Token> tokens, size_t outputs);

  // The steps of forward(), so that a benchmark can time a long prompt layer by layer.
  void begin(std::span<const Token> tokens, size_t outputs);
  void run_layer(size_t index);
  std::span<const float> finish();

  // Forgets every position from this one on.
  void rewind(size_t position) { position_ = std::min(position, position_); }

  // Extends the cache with seeded keys and values. Later tokens then cost what they would after a real
  // prompt of that length, which would take far longer to run.
  void pad_to(size_t position);

 private:
  // Rows [0, rows) of a buffer.
  struct Activations {
    std::unique_ptr<Buffer> buffer;
    size_t width;

    View operator()(size_t rows) const { return {buffer.get(), rows, width}; }
  };

  Activations allocate(size_t rows, size_t width);
  void check_room(size_t tokens) const;

  const Model* model_;
  Backend* backend_;
  ContextOptions options_;
  std::vector<std::unique_ptr<KvCache>> caches_;
  Activations turns_, residual_, normed_, queries_, keys_, values_, attended_, hidden_, logits_;
  std::vector<float> host_logits_;
  size_t position_ = 0;
  size_t tokens_ = 0;   // in the batch under way
  size_t outputs_ = 0;  // likewise
};

}  // namespace inferlab::engine
