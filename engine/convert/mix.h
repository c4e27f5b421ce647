// Which format each tensor gets. The choices are llama-quantize's, so that files of one name compare fairly.
#pragma once

#include "engine/model/config.h"

namespace inferlab::engine {

struct Mix {
  std::string_view name;
  const kernels::Format* base;
  uint32_t gguf_file_type;
  bool plain = false;  // the layers keep the base format, whatever the model: llama-quantize has no such mix
};

// One under the name of each format, and those that llama-quantize names otherwise.
std::span<const Mix> mixes();
const Mix& find_mix(std::string_view name);  // in either case

// `weighed`: the model is encoded with an importance matrix.
const kernels::Format& choose_format(const Mix& mix, const TensorSpec& tensor, const Config& config,
                                     bool weighed = false);
void write_mix(const Mix& mix, Metadata& metadata);

}  // namespace inferlab::engine
