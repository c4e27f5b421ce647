#pragma once

#include <cstdint>
#include <string>

namespace inferlab::engine::fuzz {

// Changes, moves or removes one value in one of the input's files, if that is JSON or safetensors. Changes to
// single bytes would seldom get past the parser.
std::string mutate_json(std::string_view input, uint64_t seed);

}  // namespace inferlab::engine::fuzz
