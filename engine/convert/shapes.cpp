#include "engine/convert/shapes.h"

#include <charconv>

#include "engine/names.h"

namespace inferlab::engine {
namespace {

constexpr Config windowed(Config config, size_t window, float rope_factor = 1) {
  config.window = window;
  config.rope_scaling.factor = rope_factor;
  return config;
}

// Layers, width, FFN width, heads, KV heads, head size, vocabulary, context, RoPE base, epsilon, tied output;
// then the architecture, experts, experts used, and the shared expert's width.
// clang-format off
constexpr auto kShapes = std::to_array<NamedShape>({
    {"toy",               {2, 256, 512, 4, 2, 64, 1024, 4096, 1e4F, 1e-5F, false}, false},
    {"toy-mixtral",       {2, 256, 256, 4, 2, 64, 1024, 4096, 1e6F, 1e-5F, false, kLlama, 8, 2}, false},
    {"toy-qwen2",         {2, 256, 512, 4, 2, 64, 1024, 4096, 1e6F, 1e-6F, true, kQwen2}, false},
    {"toy-qwen2moe",      {2, 256, 256, 4, 4, 64, 1024, 4096, 1e6F, 1e-6F, false, kQwen2Moe, 6, 3, 512}, false},
    {"toy-qwen3",         {2, 256, 512, 4, 2, 128, 1024, 4096, 1e6F, 1e-6F, true, kQwen3}, false},
    {"toy-qwen3moe",      {2, 256, 256, 4, 1, 128, 1024, 4096, 1e6F, 1e-6F, false, kQwen3Moe, 16, 4}, false},
    {"toy-gemma2",        windowed({3, 256, 512, 4, 2, 64, 1024, 4096, 1e4F, 1e-6F, true, kGemma2}, 16), false},
    {"toy-gemma3",        windowed({6, 256, 256, 2, 1, 128, 1024, 4096, 1e6F, 1e-6F, true, kGemma3}, 16, 8), false},
    {"toy-gpt2",          {2, 256, 1024, 4, 4, 64, 1024, 1024, 1e4F, 1e-5F, true, kGpt2}, false},
    {"deep-small",        {12, 768, 2048, 12, 4, 64, 32000, 32768, 1e4F, 1e-5F, false}, false},
    {"moe-small",         {6, 1024, 3584, 8, 2, 128, 32000, 32768, 1e6F, 1e-5F, false, kLlama, 8, 2}, false},
    {"gpt2",              {12, 768, 3072, 12, 12, 64, 50257, 1024, 1e4F, 1e-5F, true, kGpt2}},
    {"smollm2-135m",      {30, 576, 1536, 9, 3, 64, 49152, 8192, 1e5F, 1e-5F, true}},
    {"tinyllama",         {22, 2048, 5632, 32, 4, 64, 32000, 2048, 1e4F, 1e-5F, false}},
    {"llama2-7b",         {32, 4096, 11008, 32, 32, 128, 32000, 4096, 1e4F, 1e-5F, false}},
    {"llama3.2-1b",       {16, 2048, 8192, 32, 8, 64, 128256, 131072, 5e5F, 1e-5F, true}},
    {"llama3.2-3b",       {28, 3072, 8192, 24, 8, 128, 128256, 131072, 5e5F, 1e-5F, true}},
    {"llama3-8b",         {32, 4096, 14336, 32, 8, 128, 128256, 8192, 5e5F, 1e-5F, false}},
    {"mistral-7b",        {32, 4096, 14336, 32, 8, 128, 32768, 32768, 1e6F, 1e-5F, false}},  // v0.3: no window
    {"mixtral-8x7b",      {32, 4096, 14336, 32, 8, 128, 32000, 32768, 1e6F, 1e-5F, false, kLlama, 8, 2}},
    {"qwen2.5-0.5b",      {24, 896, 4864, 14, 2, 64, 151936, 32768, 1e6F, 1e-6F, true, kQwen2}},
    {"qwen2.5-7b",        {28, 3584, 18944, 28, 4, 128, 152064, 32768, 1e6F, 1e-6F, false, kQwen2}},
    {"qwen1.5-moe-a2.7b", {24, 2048, 1408, 16, 16, 128, 151936, 8192, 1e6F, 1e-6F, false, kQwen2Moe, 60, 4, 5632}},
    {"qwen3-0.6b",        {28, 1024, 3072, 16, 8, 128, 151936, 40960, 1e6F, 1e-6F, true, kQwen3}},
    {"qwen3-8b",          {36, 4096, 12288, 32, 8, 128, 151936, 40960, 1e6F, 1e-6F, false, kQwen3}},
    {"qwen3-30b-a3b",     {48, 2048, 768, 32, 4, 128, 151936, 40960, 1e6F, 1e-6F, false, kQwen3Moe, 128, 8}},
    {"gemma2-2b",         {26, 2304, 9216, 8, 4, 256, 256000, 8192, 1e4F, 1e-6F, true, kGemma2}},
    {"gemma3-1b",         windowed({26, 1152, 6912, 4, 1, 256, 262144, 32768, 1e6F, 1e-6F, true, kGemma3}, 512)},
    {"gemma3-4b",         windowed({34, 2560, 10240, 8, 4, 256, 262208, 131072, 1e6F, 1e-6F, true, kGemma3}, 1024, 8)},
});
// clang-format on

}  // namespace

std::span<const NamedShape> shapes() { return kShapes; }

Config find_shape(std::string_view name) {
  const size_t colon = name.find(':');
  Config config = find_named(shapes(), name.substr(0, colon), "shape").config;
  if (colon == std::string_view::npos) return config;
  // llama.cpp aborts on a Gemma unless it has both a layer with a window and one without.
  const size_t least = config.window_period > 0 ? 2 : 1;
  const size_t most = config.layers;
  const auto [end, error] =
      std::from_chars(name.data() + colon + 1, name.data() + name.size(), config.layers);
  if (error != std::errc() || end != name.data() + name.size() || config.layers < least ||
      config.layers > most) {
    throw Error("\"{}\" should end in a number of layers from {} to {}", name, least, most);
  }
  config.window_period = std::min(config.window_period, config.layers);
  return config;
}

}  // namespace inferlab::engine
