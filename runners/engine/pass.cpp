#include "runners/engine/pass.h"

#include <algorithm>
#include <cmath>

#include "engine/model/context.h"
#include "runners/worker/tokens.h"

namespace inferlab::worker {
namespace {

using engine::Config;
using engine::Model;
using engine::Role;
using engine::TensorSpec;

struct Costs {
  double flops = 0, int_flops = 0, bf16_flops = 0, bytes = 0;
};

// How often a part of the model runs for one sequence.
struct Use {
  double tokens, batches;
};

Use use_of(const Pass& pass, bool outputs_only) {
  const size_t tokens = outputs_only ? pass.outputs : pass.tokens;
  return {static_cast<double>(tokens), static_cast<double>(kernels::ceil_div(tokens, pass.batch))};
}

void add_product(const Model& model, const TensorSpec& spec, const Pass& pass, std::string_view activations,
                 Costs& costs) {
  const Config& c = model.config;
  const Use use = use_of(pass, !spec.in_layer() || (spec.layer + 1 == c.layers && !spec.feeds_cache()));
  const double tokens = use.tokens * static_cast<double>(pass.sequences);
  // Of the experts: the share that a token uses, and that a batch reads if tokens choose evenly.
  const double used =
      spec.parts > 1 ? static_cast<double>(c.experts_used) / static_cast<double>(spec.parts) : 1;
  const double read = 1 - std::pow(1 - used, tokens / use.batches);
  const kernels::Matrix& matrix = model.gguf.tensors.at(spec.name);
  const double flops = 2 * static_cast<double>(spec.rows * spec.cols) * used * tokens;
  costs.flops += flops;
  costs.int_flops += multiplies_integers(*matrix.format, activations) ? flops : 0;
  costs.bf16_flops += multiplies_bf16(*matrix.format, activations) ? flops : 0;
  costs.bytes += static_cast<double>(matrix.bytes()) * read * use.batches;
}

void add_attention(const Config& c, size_t layer, const Pass& pass, std::string_view kv_type, Costs& costs) {
  const Use use = use_of(pass, layer + 1 == c.layers);
  const size_t window = c.window_of(layer) > 0 ? c.window_of(layer) : SIZE_MAX;
  size_t seen = 0;
  for (size_t i = 1; i <= pass.tokens; ++i) seen += std::min(pass.depth + i, window);
  const double values =
      static_cast<double>(seen * c.head_size * pass.sequences) / static_cast<double>(pass.tokens);
  const kernels::Format& format = *kernels::find_format(kv_type);
  const double value_bytes =
      static_cast<double>(format.block_bytes) / static_cast<double>(format.block_values);
  costs.flops += 4 * values * static_cast<double>(c.heads) * use.tokens;
  costs.bytes += 2 * value_bytes * values * static_cast<double>(c.kv_heads) * use.batches;
}

Costs costs_of(const Model& model, const Request& request, const Pass& pass) {
  const Config& c = model.config;
  Costs costs;
  for (const TensorSpec& spec : tensor_specs(c)) {
    const bool looked_up = spec.role == Role::positions || (spec.role == Role::embedding && !c.tied_output);
    if (spec.rows > 1 && !looked_up) add_product(model, spec, pass, request.activations, costs);
  }
  for (size_t layer = 0; layer < c.layers; ++layer) add_attention(c, layer, pass, request.kv_type, costs);
  return costs;
}

}  // namespace

void add_costs(const Model& model, const Request& request, const Pass& pass, size_t times, Job& job) {
  const Costs costs = costs_of(model, request, pass);
  job.flops += costs.flops * static_cast<double>(times);
  job.int_flops += costs.int_flops * static_cast<double>(times);
  job.bf16_flops += costs.bf16_flops * static_cast<double>(times);
  job.bytes += costs.bytes * static_cast<double>(times);
  job.footprint = costs.bytes / use_of(pass, false).batches;
}

Pass affordable(const Model& model, Pass pass) {
  constexpr double kMostFlops = 2e11;
  while (pass.tokens >= 2 * kCheckedRows && costs_of(model, {}, pass).flops > kMostFlops) {
    pass.tokens /= 2;
    pass.outputs = kernels::ceil_div(pass.outputs, 2);
  }
  return pass;
}

Output teacher_forced(const Model& model, Pass pass) {
  const bool routed = model.config.experts > 0;
  const size_t rows = kernels::ceil_div(checked_rows(routed), pass.sequences);
  pass.batch = std::min(pass.batch, pass.tokens);
  if (pass.batch < rows) pass.tokens = kernels::round_up(rows, pass.batch);
  if (pass.batch == 1) pass.outputs = pass.tokens;
  pass = affordable(model, pass);

  engine::Context context(
      model, {pass.depth + pass.tokens, pass.batch * pass.sequences, rows * pass.sequences, pass.sequences});
  for (size_t s = 0; s < pass.sequences; ++s) context.pad_to(pass.depth, s);
  const std::vector<engine::Token> tokens =
      seeded_tokens(pass.tokens * pass.sequences, model.config.vocabulary);
  std::vector<engine::Segment> batch(pass.sequences);
  Output output{{}, model.config.vocabulary, routed};
  for (size_t first = 0; first < pass.tokens; first += pass.batch) {
    const size_t n = std::min(pass.batch, pass.tokens - first);
    for (size_t s = 0; s < pass.sequences; ++s) {
      batch[s] = {s, std::span(tokens).subspan(s * pass.tokens + first, n), std::min(n, rows)};
    }
    std::ranges::copy(context.forward(batch), std::back_inserter(output.values));
  }
  return output;
}

}  // namespace inferlab::worker
