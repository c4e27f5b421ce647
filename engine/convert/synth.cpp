#include "engine/convert/synth.h"

#include <array>
#include <cmath>

#include "engine/error.h"
#include "engine/files/gguf.h"
#include "engine/text/vocabulary.h"
#include "kernels/formats/random.h"

namespace inferlab::engine {
namespace {

constexpr float kDeviation = 0.02F;  // of WeightPool's values

// The 256 bytes, then every string of letters by length, each merged from a shorter one and a letter.
Vocabulary made_up_vocabulary(size_t size) {
  Vocabulary v;
  v.pre_tokenizer = "gpt-2";
  for (int byte = 0; byte < 256; ++byte) {
    v.tokens.push_back(spell_bytes(std::string(1, static_cast<char>(byte))));
  }
  std::vector<std::string> stems{spell_bytes(" ")};
  for (char letter = 'a'; letter <= 'z'; ++letter) stems.emplace_back(1, letter);
  for (size_t i = 0; v.tokens.size() + 1 < size; ++i) {
    const std::string stem = stems[i / 26];
    const char letter = static_cast<char>('a' + i % 26);
    v.merges.push_back(stem + ' ' + letter);
    v.tokens.push_back(stems.emplace_back(stem + letter));
  }
  v.kinds.assign(v.tokens.size(), Vocabulary::kNormal);
  v.begin_of_text = v.end_of_text = static_cast<Token>(v.tokens.size());
  v.tokens.emplace_back("<|endoftext|>");
  v.kinds.push_back(Vocabulary::kControl);
  return v;
}

TensorSource drawn_from(const kernels::WeightPool& pool, std::string name, const kernels::Matrix& shape,
                        uint64_t seed) {
  return {std::move(name), shape,
          [&pool, seed, cols = shape.cols](size_t first_row, std::span<std::byte> out) {
            pool.fill(out, seed, first_row * cols);
          }};
}

TensorSource holding(std::vector<float> values, std::string name, const kernels::Matrix& shape) {
  return {std::move(name), shape,
          [shape, values = std::move(values)](size_t first_row, std::span<std::byte> out) {
            const size_t count = out.size() / shape.row_bytes() * shape.cols;
            shape.format->encode(std::span(values).subspan(first_row * shape.cols, count), out.data(), {});
          }};
}

// Random attention adds much the same average to every token, and where that grows from layer to layer, all
// tokens go to the same few experts. So its input is turned down until what it adds is smaller than what
// tells tokens apart: their embedding in the first layer, and one FFN's output after that.
float attention_volume(const Config& c, size_t layer) {
  if (c.experts == 0) return 1;
  const auto gain = [](size_t inputs) { return kDeviation * std::sqrt(static_cast<float>(inputs)); };
  const float own = layer == 0
                        ? kDeviation
                        : 0.5F * gain(c.width) * gain(c.width) * gain(c.ffn_width) /
                              std::sqrt(static_cast<float>(c.normalise_experts ? c.experts_used : c.experts));
  return std::min(1.0F, 0.5F * own / (gain(c.width) * gain(c.heads * c.head_size)));
}

// Scores have a deviation of about 1. A longer row wins more often, as some trained experts do.
std::vector<float> router_values(const TensorSpec& spec, kernels::Random& random) {
  std::vector<float> values;
  for (size_t row = 0; row < spec.rows; ++row) {
    const float length = 0.8F + 0.4F * random.uniform();
    std::ranges::copy(random.normals(spec.cols, length / std::sqrt(static_cast<float>(spec.cols))),
                      std::back_inserter(values));
  }
  return values;
}

std::vector<float> vector_values(const TensorSpec& spec, const Config& config, kernels::Random& random) {
  const bool is_gain = spec.is_norm() && !spec.bias;
  const float volume =
      spec.feeds_cache() && spec.role != Role::key_norm ? attention_volume(config, spec.layer) : 1;
  std::vector<float> values = random.normals(spec.cols, is_gain ? 0.1F : kDeviation);
  for (float& value : values)
    value = (is_gain || spec.role == Role::rope_factors ? value + 1 : value) * volume;
  return values;
}

}  // namespace

void synthesize_model(const Config& config, const Mix& mix, uint64_t seed,
                      const std::filesystem::path& output) {
  kernels::Random random(seed);
  std::map<const kernels::Format*, kernels::WeightPool> pools;
  std::vector<TensorSource> tensors;
  for (const TensorSpec& spec : tensor_specs(config)) {
    const kernels::Matrix shape{&choose_format(mix, spec, config), spec.rows, spec.cols};
    if (spec.role == Role::router) {
      tensors.push_back(holding(router_values(spec, random), spec.name, shape));
    } else if (spec.rows == 1) {
      tensors.push_back(holding(vector_values(spec, config, random), spec.name, shape));
    } else {
      const auto pool = pools.try_emplace(shape.format, *shape.format, seed).first;
      tensors.push_back(drawn_from(pool->second, spec.name, shape, random.next()));
      tensors.back().parts = spec.parts;
    }
  }
  Metadata metadata;
  write_config(config, metadata);
  write_vocabulary(made_up_vocabulary(config.vocabulary), metadata);
  write_mix(mix, metadata);
  write_gguf(output, std::move(metadata), tensors);
}

void synthesize_matrix(const kernels::Matrix& shape, uint64_t seed, const std::filesystem::path& output) {
  constexpr size_t kLargestSide = 1 << 19;
  if (shape.rows == 0 || shape.cols == 0 || std::max(shape.rows, shape.cols) > kLargestSide) {
    throw Error("each side of a matrix should be from 1 to {}", kLargestSide);
  }
  if (shape.cols % shape.format->block_values != 0) {
    throw Error("{} needs rows that are a multiple of {} long", shape.format->name,
                shape.format->block_values);
  }
  const kernels::WeightPool pool(*shape.format, seed);
  write_gguf(output, {}, std::array{drawn_from(pool, "weights", shape, seed)});
}

}  // namespace inferlab::engine
