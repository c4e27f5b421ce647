#pragma once

#include <map>
#include <span>
#include <string>

#include "kernels/formats/format.h"

namespace inferlab::engine {

// By name. Every dimension but the innermost is folded into the rows.
using Tensors = std::map<std::string, kernels::Matrix, std::less<>>;

// The tensor at `offset` in `data`, after checking that it lies inside. The innermost dimension comes first.
kernels::Matrix locate_tensor(std::string_view name, const kernels::Format& format,
                              std::span<const uint64_t> dimensions, uint64_t offset,
                              std::span<const std::byte> data);

// Tensors that share bytes would let a small file ask for any amount of memory.
void refuse_overlaps(const Tensors& of_one_file);

// Returns `scale` if it is finite and positive.
float checked_scale(std::string_view tensor, float scale);

}  // namespace inferlab::engine
