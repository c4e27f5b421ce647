#include "engine/convert/synth.h"

#include <array>
#include <charconv>

#include "engine/files/gguf.h"
#include "engine/names.h"
#include "engine/text/vocabulary.h"
#include "kernels/formats/random.h"

namespace inferlab::engine {
namespace {

// Layers, width, FFN width, heads, KV heads, head size, vocabulary, context, RoPE base, epsilon, tied output.
constexpr std::array kShapes{
    NamedShape{"toy",
               {2, 256, 512, 4, 2, 64, 1024, 4096, 1e4F, 1e-5F, false}},  // for tests; not a real model
    NamedShape{"smollm2-135m", {30, 576, 1536, 9, 3, 64, 49152, 8192, 1e5F, 1e-5F, true}},
    NamedShape{"tinyllama", {22, 2048, 5632, 32, 4, 64, 32000, 2048, 1e4F, 1e-5F, false}},
    NamedShape{"llama3.2-1b", {16, 2048, 8192, 32, 8, 64, 128256, 131072, 5e5F, 1e-5F, true}},
    NamedShape{"llama3.2-3b", {28, 3072, 8192, 24, 8, 128, 128256, 131072, 5e5F, 1e-5F, true}},
    NamedShape{"llama3-8b", {32, 4096, 14336, 32, 8, 128, 128256, 8192, 5e5F, 1e-5F, false}},
};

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
          [&pool, seed](size_t first_row, std::span<std::byte> out) { pool.fill(out, seed + first_row); }};
}

}  // namespace

std::span<const NamedShape> shapes() { return kShapes; }

Config find_shape(std::string_view name) {
  const size_t colon = name.find(':');
  Config config = find_named(shapes(), name.substr(0, colon), "shape").config;
  if (colon == std::string_view::npos) return config;
  const size_t most = config.layers;
  const auto [end, error] =
      std::from_chars(name.data() + colon + 1, name.data() + name.size(), config.layers);
  if (error != std::errc() || end != name.data() + name.size() || config.layers == 0 ||
      config.layers > most) {
    throw Error("\"{}\" should end in a number of layers from 1 to {}", name, most);
  }
  return config;
}

void synthesize_model(const Config& config, const Mix& mix, uint64_t seed,
                      const std::filesystem::path& output) {
  kernels::Random random(seed);
  std::map<const kernels::Format*, kernels::WeightPool> pools;
  std::vector<TensorSource> tensors;
  for (const TensorSpec& spec : tensor_specs(config)) {
    const kernels::Matrix shape{&choose_format(mix, spec, config), spec.rows, spec.cols};
    if (spec.rows > 1) {
      const auto pool = pools.try_emplace(shape.format, *shape.format, seed).first;
      tensors.push_back(drawn_from(pool->second, spec.name, shape, random.next()));
      continue;
    }
    std::vector<float> gains = random.normals(spec.cols, 0.1F);
    for (float& gain : gains) gain += 1;
    tensors.push_back({spec.name, shape, [shape, gains](size_t /*first_row*/, std::span<std::byte> out) {
                         shape.format->encode(gains, out.data(), {});
                       }});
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
