#include "engine/model/model.h"

namespace inferlab::engine {
namespace {

std::vector<float> decoded(const kernels::Matrix& vector) {
  std::vector<float> values(vector.cols);
  vector.decode_row(0, values);
  return values;
}

// The forward pass sees three projections, however the file stores them.
void load_fused(const TensorSpec& spec, const kernels::Matrix& tensor, Model& model) {
  size_t first = 0;
  for (const Role role : {Role::query, Role::key, Role::value}) {
    const size_t rows =
        (role == Role::query ? model.config.heads : model.config.kv_heads) * model.config.head_size;
    Model::Module& module = model.layers[spec.layer][role];
    if (spec.bias) {
      const std::vector<float> all = decoded(tensor);
      module.bias = model.backend->buffer_of(std::span(all).subspan(first, rows));
    } else {
      module.matrix = model.backend->upload(tensor.slice(first, rows), Backend::Use::multiply, 1);
    }
    first += rows;
  }
}

}  // namespace

Model::Model(Gguf file, Backend& device)
    : backend(&device), gguf(std::move(file)), config(read_config(gguf)), layers(config.layers) {
  for (const TensorSpec& spec : tensor_specs(config)) {
    const kernels::Matrix& tensor = gguf.tensors.at(spec.name);
    Module& module = (spec.in_layer() ? layers[spec.layer] : ends)[spec.role];
    if (spec.role == Role::qkv) {
      load_fused(spec, tensor, *this);
    } else if (spec.role == Role::rope_factors) {
      rope_factors = decoded(tensor);
    } else if (spec.role == Role::embedding && config.tied_output) {
      if (device.device() == nullptr) tied_embeddings = tensor;
      ends[Role::output].matrix = device.upload(tensor, Backend::Use::multiply, 1);
    } else if (spec.bias || spec.is_norm()) {
      (spec.bias ? module.bias : module.gain) = device.buffer_of(decoded(tensor));
    } else {
      const bool table = spec.role == Role::embedding || spec.role == Role::positions;
      module.matrix =
          device.upload(tensor, table ? Backend::Use::look_up : Backend::Use::multiply, spec.parts);
    }
    gguf.release();  // or the file and the packed weights would both count towards peak memory
  }
}

}  // namespace inferlab::engine
