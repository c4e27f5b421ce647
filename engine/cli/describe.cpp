#include <nlohmann/json.hpp>

#include "engine/backend/backend.h"
#include "engine/cli/common.h"
#include "engine/convert/cache.h"
#include "engine/convert/synth.h"
#include "engine/files/gguf.h"
#include "engine/names.h"

namespace inferlab::engine::cli {

void info(const std::string& model) {
  const Gguf gguf = read_gguf(model);
  const Config config = read_config(gguf);
  std::map<std::string_view, size_t> types;
  for (const auto& [name, tensor] : gguf.tensors) ++types[tensor.format->name];
  std::string hashes;
  size_t bytes = 0;
  for (const MappedFile& file : gguf.files) {
    hashes += content_hash(file.bytes());
    bytes += file.bytes().size();
  }
  const nlohmann::ordered_json out{
      {"hash", gguf.files.size() > 1 ? content_hash(std::as_bytes(std::span(hashes))) : hashes},
      {"bytes", bytes},
      {"layers", config.layers},
      {"width", config.width},
      {"ffn_width", config.ffn_width},
      {"heads", config.heads},
      {"kv_heads", config.kv_heads},
      {"vocabulary", config.vocabulary},
      {"tensors", types}};
  fmt::print("{}\n", out.dump(2));
}

void list() {
  nlohmann::ordered_json out{{"types", names_of(mixes())},       {"isas", names_of(kernels::isas())},
                             {"backends", names_of(backends())}, {"activations", activation_choices()},
                             {"routes", route_choices()},        {"kv_types", kernels::kKvTypes}};
  for (const NamedShape& shape : shapes()) {
    const Config& c = shape.config;
    out["shapes"][shape.name] = {
        {"architecture", c.architecture.name}, {"layers", c.layers}, {"experts", c.experts}};
  }
  for (const kernels::Format& format : kernels::formats()) {
    out["formats"][format.name] = {{"block", format.block_values}};
  }
  fmt::print("{}\n", out.dump(2));
}

}  // namespace inferlab::engine::cli
