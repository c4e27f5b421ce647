// For tests: the architectures written out once more, token by token in doubles, with none of the engine's
// kernels. It goes by the tensors that a file has. RoPE scaling is linear only.
#pragma once

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <numeric>

#include "engine/model/config.h"
#include "engine/token.h"

namespace inferlab::engine {

class PlainModel {
 public:
  using Vector = std::vector<double>;

  explicit PlainModel(Gguf gguf)
      : gguf_(std::move(gguf)), c_(read_config(gguf_)), keys_(c_.layers), values_(c_.layers) {}

  Vector next(Token token) {
    Vector x(c_.width);
    add(x, row("token_embd.weight", token), c_.architecture.scaled_embedding ? std::sqrt(c_.width) : 1);
    if (has("position_embd.weight")) add(x, row("position_embd.weight", keys_[0].size()));
    for (size_t l = 0; l < c_.layers; ++l) {
      const std::string block = std::string("blk.").append(std::to_string(l)) + ".";
      add(x, normed(attend(l, block, normed(x, block + "attn_norm")), block + "post_attention_norm"));
      const Vector h = normed(x, block + "ffn_norm");
      add(x, normed(c_.experts > 0 ? experts(block, h) : ffn(block, "", h), block + "post_ffw_norm"));
    }
    Vector logits = times(c_.tied_output ? "token_embd" : "output", normed(x, "output_norm"));
    for (double& logit : logits) logit = capped(logit, c_.logit_cap);
    return logits;
  }

 private:
  static void add(Vector& x, const Vector& y, double scale = 1) {
    for (size_t i = 0; i < x.size(); ++i) x[i] += scale * y[i];
  }
  static double dot(const double* a, const double* b, size_t n) {
    return std::inner_product(a, a + n, b, 0.0);
  }
  static double sum(const Vector& x) { return std::accumulate(x.begin(), x.end(), 0.0); }
  static double capped(double x, double cap) { return cap > 0 ? cap * std::tanh(x / cap) : x; }
  static double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

  [[nodiscard]] bool has(const std::string& name) const { return gguf_.tensors.contains(name); }
  [[nodiscard]] Vector row(const std::string& name, size_t index = 0) const {
    const kernels::Matrix& m = gguf_.tensors.at(name);
    std::vector<float> values(m.cols);
    m.decode_row(index, values);
    return {values.begin(), values.end()};
  }
  [[nodiscard]] Vector times(const std::string& name, const Vector& x, size_t part = 0) const {
    Vector y(gguf_.tensors.at(name + ".weight").rows / (name.ends_with("_exps") ? c_.experts : 1));
    for (size_t r = 0; r < y.size(); ++r) {
      y[r] = dot(row(name + ".weight", part * y.size() + r).data(), x.data(), x.size());
    }
    if (has(name + ".bias")) add(y, row(name + ".bias"));
    return y;
  }

  // Each stretch that is as long as the gain. No change where the model has no such norm.
  [[nodiscard]] Vector normed(Vector x, const std::string& name) const {
    if (!has(name + ".weight")) return x;
    const Vector gain = row(name + ".weight");
    const auto n = static_cast<double>(gain.size());
    if (has(name + ".bias")) add(x, Vector(x.size(), sum(x) / n), -1);
    for (size_t at = 0; at < x.size(); at += gain.size()) {
      const double rms = std::sqrt(dot(&x[at], &x[at], gain.size()) / n + c_.norm_epsilon);
      for (size_t i = 0; i < gain.size(); ++i) x[at + i] *= gain[i] / rms;
    }
    if (has(name + ".bias")) add(x, row(name + ".bias"));
    return x;
  }

  [[nodiscard]] Vector turned(Vector x, size_t layer, size_t position) const {
    if (c_.architecture.positions == Positions::learned) return x;
    const bool halves = c_.architecture.positions == Positions::rope_halves;
    const bool local = c_.window_of(layer) > 0 && c_.local_rope_base > 0;
    const size_t pairs = c_.head_size / 2;
    for (size_t pair = 0; pair < x.size() / 2; ++pair) {
      const size_t a = halves ? pair + pair / pairs * pairs : 2 * pair;
      const size_t b = a + (halves ? pairs : 1);
      const double period = std::pow(local ? c_.local_rope_base : c_.rope_base,
                                     static_cast<double>(pair % pairs) / static_cast<double>(pairs));
      const double angle = static_cast<double>(position) / period / (local ? 1 : c_.rope_scaling.factor);
      const auto z = std::complex(x[a], x[b]) * std::polar(1.0, angle);
      x[a] = z.real();
      x[b] = z.imag();
    }
    return x;
  }

  // The query, the key or the value, by its letter.
  [[nodiscard]] Vector projected(const std::string& block, char letter, const Vector& x) const {
    const std::string name = block + "attn_" + letter;
    if (!c_.fused_qkv) return normed(times(name, x), name + "_norm");
    const Vector all = times(block + "attn_qkv", x);
    const std::span third = std::span(all).subspan(std::string_view("qkv").find(letter) * c_.width, c_.width);
    return {third.begin(), third.end()};
  }

  Vector attend(size_t layer, const std::string& block, const Vector& x) {
    const size_t seen = keys_[layer].size() + 1;
    const size_t window = c_.window_of(layer);
    const size_t n = c_.head_size;
    const Vector query = turned(projected(block, 'q', x), layer, seen - 1);
    keys_[layer].push_back(turned(projected(block, 'k', x), layer, seen - 1));
    values_[layer].push_back(projected(block, 'v', x));
    Vector out(query.size());
    for (size_t head = 0; head < c_.heads; ++head) {
      const size_t at = head / (c_.heads / c_.kv_heads) * n;
      Vector weights(seen);
      for (size_t p = window > 0 && seen > window ? seen - window : 0; p < seen; ++p) {
        weights[p] =
            std::exp(capped(dot(&query[head * n], &keys_[layer][p][at], n) / std::sqrt(n), c_.score_cap));
      }
      const double total = sum(weights);
      for (size_t p = 0; p < seen; ++p) {
        for (size_t i = 0; i < n; ++i) out[head * n + i] += weights[p] / total * values_[layer][p][at + i];
      }
    }
    return times(block + "attn_output", out);
  }

  [[nodiscard]] Vector ffn(const std::string& block, const char* suffix, const Vector& x,
                           size_t part = 0) const {
    const Vector up = times(block + "ffn_up" + suffix, x, part);
    Vector h = c_.architecture.gated ? times(block + "ffn_gate" + suffix, x, part) : up;
    for (size_t i = 0; double& v : h) {
      v *= sigmoid(c_.architecture.gelu ? std::sqrt(8 / std::numbers::pi) * (v + 0.044715 * v * v * v) : v);
      if (c_.architecture.gated) v *= up[i++];
    }
    return times(block + "ffn_down" + suffix, h, part);
  }

  [[nodiscard]] Vector experts(const std::string& block, const Vector& x) const {
    Vector weights = times(block + "ffn_gate_inp", x);
    for (double& weight : weights) weight = std::exp(weight);
    Vector best = weights;
    std::ranges::sort(best, std::greater{});
    best.resize(c_.experts_used);
    Vector out(x.size());
    for (size_t e = 0; e < c_.experts; ++e) {
      if (weights[e] < best.back()) continue;
      add(out, ffn(block, "_exps", x, e), weights[e] / sum(c_.normalise_experts ? best : weights));
    }
    if (c_.shared_ffn_width > 0) {
      add(out, ffn(block, "_shexp", x), sigmoid(times(block + "ffn_gate_inp_shexp", x)[0]));
    }
    return out;
  }

  Gguf gguf_;
  Config c_;
  std::vector<std::vector<Vector>> keys_, values_;
};

}  // namespace inferlab::engine
