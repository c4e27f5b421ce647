#include "engine/model/model.h"

#include <algorithm>
#include <cmath>

namespace inferlab::engine {
namespace {

std::vector<float> decoded(const kernels::Matrix& vector) {
  std::vector<float> values(vector.cols);
  vector.format->decode(vector.data, values);
  return values;
}

}  // namespace

std::vector<float> base_frequencies(const Config& config) {
  std::vector<float> frequencies(config.head_size / 2);
  for (size_t i = 0; i < frequencies.size(); ++i) {
    frequencies[i] =
        std::pow(config.rope_base, -static_cast<float>(i) / static_cast<float>(frequencies.size()));
  }
  return frequencies;
}

Model::Model(Gguf file, Backend& device)
    : backend(&device),
      gguf(std::move(file)),
      config(read_config(gguf)),
      rope_frequencies(base_frequencies(config)),
      layers(config.layers) {
  for (const TensorSpec& spec : tensor_specs(config)) {
    const kernels::Matrix& tensor = gguf.tensors.at(spec.name);
    const auto matrix = [&] { return device.upload(tensor, Backend::Use::multiply, 1); };
    const auto vector = [&] { return device.buffer_of(decoded(tensor)); };
    Layer& layer = layers[spec.layer];
    // clang-format off
    switch (spec.role) {
      case Role::embedding:
        embedding = device.upload(tensor, Backend::Use::look_up, 1);
        if (config.tied_output) output = matrix();
        break;
      case Role::rope_factors:
        std::ranges::transform(rope_frequencies, decoded(tensor), rope_frequencies.begin(), std::divides{});
        break;
      case Role::output_norm:    output_norm = vector(); break;
      case Role::output:         output = matrix(); break;
      case Role::attention_norm: layer.attention_norm = vector(); break;
      case Role::query:          layer.query = matrix(); break;
      case Role::key:            layer.key = matrix(); break;
      case Role::value:          layer.value = matrix(); break;
      case Role::attention_out:  layer.attention_out = matrix(); break;
      case Role::ffn_norm:       layer.ffn_norm = vector(); break;
      case Role::gate:           layer.gate = matrix(); break;
      case Role::up:             layer.up = matrix(); break;
      case Role::down:           layer.down = matrix(); break;
    }
    // clang-format on
    gguf.release();  // or the file and the packed weights would both count towards peak memory
  }
}

}  // namespace inferlab::engine
