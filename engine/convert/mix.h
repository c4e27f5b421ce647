// Which format each tensor gets. The choices are llama-quantize's, so that files of one name compare fairly.
#pragma once

#include "engine/model/config.h"

namespace inferlab::engine {

struct Mix {
  std::string_view name;
  const kernels::Format* base;
  uint32_t gguf_file_type;
  const kernels::Format* sensitive;  // for the value and down projections of some layers
};

// One for each format, and q4_k_m.
std::span<const Mix> mixes();
const Mix& find_mix(std::string_view name);  // in either case

const kernels::Format& choose_format(const Mix& mix, const TensorSpec& tensor, const Config& config);
void write_mix(const Mix& mix, Metadata& metadata);

}  // namespace inferlab::engine
