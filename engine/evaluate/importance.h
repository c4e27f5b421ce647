// An importance matrix: how large the input of each column of each matrix is on some text.
#pragma once

#include "engine/model/model.h"

namespace inferlab::engine {

struct InputSquares {
  std::string tensor;
  std::vector<double> sums;    // for each column, expert after expert
  std::vector<size_t> counts;  // of inputs, for each expert
};

// While it exists, it sees the inputs of the matrices in the model's layers, as llama-imatrix does. It
// allocates nothing meanwhile. The evaluator has to run every token.
class ImportanceCollector {
 public:
  explicit ImportanceCollector(const Model& model);
  ImportanceCollector(const ImportanceCollector&) = delete;
  ImportanceCollector& operator=(const ImportanceCollector&) = delete;
  ~ImportanceCollector() { backend_->observe({}); }

  [[nodiscard]] std::span<const InputSquares> squares() const { return squares_; }

 private:
  void see(const kernels::Matrix& weights, size_t part, const kernels::Rows& x);

  Backend* backend_;
  std::vector<InputSquares> squares_;
  std::map<const std::byte*, size_t> by_data_;
  std::vector<float> batch_sums_;
};

}  // namespace inferlab::engine
