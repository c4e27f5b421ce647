#include "engine/convert/mix.h"

#include <algorithm>

#include "engine/names.h"

namespace inferlab::engine {
namespace {

using kernels::find_format;
using kernels::Format;

// The first and last eighth of the layers, and every third one between.
bool is_sensitive(size_t layer, size_t layers) {
  return layer < layers / 8 || layer >= 7 * layers / 8 || (layer - layers / 8) % 3 == 2;
}

double bytes_per_value(const Format& format) {
  return static_cast<double>(format.block_bytes) / static_cast<double>(format.block_values);
}

}  // namespace

std::span<const Mix> mixes() {
  static const std::vector<Mix> all = [] {
    std::vector<Mix> list;
    for (const Format& format : kernels::formats()) {
      list.push_back({format.name, &format, format.gguf_file_type, &format});
    }
    list.push_back({"q4_k_m", find_format("q4_k"), 15, find_format("q6_k")});
    return list;
  }();
  return all;
}

const Mix& find_mix(std::string_view name) {
  return find_named(mixes(), lower_case(std::string(name)), "type");
}

const Format& choose_format(const Mix& mix, const TensorSpec& tensor, const Config& config) {
  if (tensor.rows == 1) return *find_format("f32");
  const Format* format = mix.base;
  const Format* q6_k = find_format("q6_k");
  const bool is_output = tensor.role == (config.tied_output ? Role::embedding : Role::output);
  if (is_output && bytes_per_value(*format) < bytes_per_value(*q6_k)) format = q6_k;
  if ((tensor.role == Role::value || tensor.role == Role::down) &&
      is_sensitive(tensor.layer, config.layers)) {
    format = mix.sensitive;
  }
  while (tensor.cols % format->block_values != 0) format = find_format(format->fallback);
  return *format;
}

void write_mix(const Mix& mix, Metadata& metadata) {
  metadata.set_count("general.file_type", mix.gguf_file_type);
  metadata.set_count("general.quantization_version", 2);
}

}  // namespace inferlab::engine
