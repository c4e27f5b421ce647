#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace inferlab::engine {

// The bytes of the character that begins with `lead`: 1 for a byte that begins none, and at most 4.
inline size_t utf8_length(unsigned char lead) { return lead < 0xc0 ? 1 : std::min(std::countl_one(lead), 4); }

void append_utf8(std::string& out, uint32_t code_point);

// Text as llama.cpp reads it before byte-level BPE: U+FFFD for each byte of a broken character, and overlong
// forms made short. Surrogates are kept.
std::string mend_utf8(std::string_view text);

std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

}  // namespace inferlab::engine
