#include "runners/engine/evaluation.h"

#include <nlohmann/json.hpp>

#include <fstream>
#include <numeric>
#include <sstream>
#include <utility>

#include "engine/evaluate/divergence.h"
#include "engine/evaluate/hellaswag.h"
#include "engine/evaluate/importance.h"
#include "kernels/formats/random.h"
#include "runners/worker/tokens.h"

namespace inferlab::worker {
namespace {

using engine::Chunks;
using engine::Model;
using engine::Task;
using engine::Token;

constexpr size_t kChunksInPass = 2;
constexpr size_t kCheckedTasks = 4;

template <class T>
T read_tokens(const Request& request) {
  return nlohmann::json::parse(std::ifstream(request.tokens)).get<T>();
}

Chunks chunks_for(const Model& model, const Request& request) {
  const size_t size = request.test.tokens;
  return {size, request.tokens.empty() ? seeded_tokens(kChunksInPass * size, model.config.vocabulary)
                                       : read_tokens<std::vector<Token>>(request)};
}

// Seeded ones have 48 tokens of context and endings of 16 to 28, and so are all of one kind.
std::vector<Task> tasks_for(const Model& model, const Request& request) {
  constexpr size_t kContext = 48;
  std::vector<Task> tasks;
  if (!request.tokens.empty()) {
    for (auto& sequences : read_tokens<std::vector<decltype(Task::sequences)>>(request))
      tasks.push_back({std::move(sequences)});
    return tasks;
  }
  kernels::Random random(1);
  const size_t vocabulary = model.config.vocabulary;
  const auto draw = [&] { return static_cast<Token>(random.below(vocabulary)); };
  tasks.resize(request.test.tokens);
  for (Task& task : tasks) {
    std::vector<Token> context(kContext);
    std::ranges::generate(context, draw);
    for (size_t length = 16; std::vector<Token> & sequence : task.sequences) {
      sequence = context;
      std::generate_n(std::back_inserter(sequence), std::exchange(length, length + 4), draw);
    }
  }
  return tasks;
}

// Log-probabilities lie around that of a blind guess, which would hide an error if it were left in.
float against_guessing(const Model& model, double log_probability) {
  return static_cast<float>(log_probability + std::log(model.config.vocabulary));
}

class ChunkJob : public Job {
 public:
  void slice(size_t index) override { score_chunk(evaluator_, chunks_, index, loss_, listener_); }

  // One token's scores swing with its choice of experts. The scoring is the same for models without them.
  Output output() override {
    const Pass pass = affordable(*model_, {chunks_.size, kBatch, chunks_.targets()});
    if (model_->config.experts > 0) return teacher_forced(*model_, pass);
    chunks_.size = pass.tokens;
    chunks_.trim(1, {});
    return {scores()};
  }

 protected:
  ChunkJob(const Model& model, const Request& request, bool every_token)
      : model_(&model),
        chunks_(chunks_for(model, request)),
        evaluator_(model, {chunks_.size, kBatch, every_token}) {
    kinds.assign(std::min(kChunksInPass, chunks_.count()), 0);
    work = static_cast<double>(kinds.size() * chunks_.size);
    unit = "t/s";
    add_costs(model, request, {chunks_.size, kBatch, chunks_.targets()}, kinds.size(), *this);
  }

  // What the test computes from the first chunk.
  virtual std::vector<float> scores() = 0;

  const Model* model_;
  Chunks chunks_;
  engine::Evaluator evaluator_;
  engine::Mean loss_;
  engine::Listener* listener_ = nullptr;
};

class Perplexity final : public ChunkJob, private engine::Listener {
 public:
  Perplexity(const Model& model, const Request& request) : ChunkJob(model, request, false) {}

  Scores quality(const std::string& predictions, bool is_reference) override {
    if (is_reference) {
      std::ofstream out(predictions, std::ios::binary);
      engine::BaseWriter writer(out, chunks_, model_->config.vocabulary);
      score_all(writer);
      if (!out.flush()) throw std::runtime_error("cannot write " + predictions);
      return {loss_.count, loss_.exp(), loss_.exp_error()};
    }
    const engine::MappedFile file(predictions);
    const engine::BaseFile base = engine::parse_base_file(file.text(), model_->config.vocabulary);
    if (base.chunks.tokens != chunks_.tokens) throw std::runtime_error("the reference ran other tokens");
    engine::Divergence divergence(base);
    score_all(divergence);
    // The file's rounding can take a divergence of nothing below zero.
    return {loss_.count, loss_.exp(), loss_.exp_error(), std::max(divergence.tally().divergence.value, 0.0),
            divergence.tally().flips.value};
  }

 private:
  void score_all(engine::Listener& listener) {
    for (size_t i = 0; i < chunks_.count(); ++i) score_chunk(evaluator_, chunks_, i, loss_, &listener);
  }

  std::vector<float> scores() override {
    score_all(*this);
    return scores_;
  }

  void see(size_t /*chunk*/, const engine::Predictions& predictions) override {
    for (const float score : predictions.log_probabilities)
      scores_.push_back(against_guessing(*model_, score));
  }

  std::vector<float> scores_;
};

// Against seeded predictions, which cost as much to compare with as real ones and need no second model.
class KlDivergence final : public ChunkJob {
 public:
  KlDivergence(const Model& model, const Request& request) : ChunkJob(model, request, false) {
    chunks_.trim(kChunksInPass, {});
    make_base();
  }

 private:
  void make_base() {
    constexpr float kDeviation = 2;
    const size_t vocabulary = model_->config.vocabulary;
    const std::vector<float> logits = kernels::Random(1).normals(vocabulary, kDeviation);
    const float log_total = std::log(static_cast<float>(vocabulary)) + kDeviation * kDeviation / 2;
    std::ostringstream out;
    engine::BaseWriter writer(out, chunks_, vocabulary);
    for (size_t i = 0; i < chunks_.count() * chunks_.targets(); ++i) writer.write({logits, log_total});
    bytes_ = std::move(out).str();
    base_ = engine::parse_base_file(bytes_, vocabulary);
    listener_ = (divergence_ = std::make_unique<engine::Divergence>(base_)).get();
  }

  std::vector<float> scores() override {
    make_base();
    slice(0);
    return divergence_->tally().divergences;
  }

  std::string bytes_;
  engine::BaseFile base_{};
  std::unique_ptr<engine::Divergence> divergence_;
};

class ImportanceMatrix final : public ChunkJob {
 public:
  ImportanceMatrix(const Model& model, const Request& request)
      : ChunkJob(model, request, true), collector_(model) {}

 private:
  // Each matrix's sums are scaled to a mean of one, or a few large inputs would hide the rest.
  std::vector<float> scores() override {
    slice(0);
    std::vector<float> values;
    for (const engine::InputSquares& squares : collector_.squares()) {
      const double mean =
          std::reduce(squares.sums.begin(), squares.sums.end()) / static_cast<double>(squares.sums.size());
      for (const double sum : squares.sums) values.push_back(static_cast<float>(sum / mean));
    }
    return values;
  }

  engine::ImportanceCollector collector_;
};

class HellaSwag final : public Job {
 public:
  HellaSwag(const Model& model, const Request& request)
      : model_(&model),
        tasks_(tasks_for(model, request)),
        evaluator_(model, {longest_sequence(tasks_), kBatch}) {
    work = static_cast<double>(tasks_.size());
    unit = "tasks/s";
    kinds.clear();
    for (const Task& task : tasks_) {
      kinds.push_back(request.tokens.empty() ? 0 : static_cast<int>(kinds.size()));
      const size_t shared = task.shared();
      add_costs(model, request, {task.sequences[0].size() - 1, kBatch, task.sequences[0].size() - shared}, 1,
                *this);
      for (const std::vector<Token>& sequence : std::span(task.sequences).subspan(1)) {
        if (const size_t n = sequence.size() - 1 - shared; n > 0)
          add_costs(model, request, {n, kBatch, n, shared}, 1, *this);
      }
    }
  }

  void slice(size_t index) override { score_task(evaluator_, tasks_[index]); }

  Output output() override {
    if (model_->config.experts > 0) return teacher_forced(*model_, {kCheckedRows});
    Output output;
    for (const Task& task : std::span(tasks_).first(std::min(kCheckedTasks, tasks_.size()))) {
      for (const double score : score_task(evaluator_, task))
        output.values.push_back(against_guessing(*model_, score));
    }
    return output;
  }

 private:
  const Model* model_;
  std::vector<Task> tasks_;
  engine::Evaluator evaluator_;
};

}  // namespace

std::unique_ptr<Job> evaluation_job(const Model& model, const Request& request) {
  const std::string& kind = request.test.kind;
  if (kind == "ppl") return std::make_unique<Perplexity>(model, request);
  if (kind == "kld") return std::make_unique<KlDivergence>(model, request);
  if (kind == "imatrix") return std::make_unique<ImportanceMatrix>(model, request);
  if (kind == "hellaswag") return std::make_unique<HellaSwag>(model, request);
  return nullptr;
}

}  // namespace inferlab::worker
