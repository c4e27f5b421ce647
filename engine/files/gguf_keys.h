// What the GGUF reader and writer agree on.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace inferlab::engine {

constexpr std::string_view kGgufMagic = "GGUF";
constexpr size_t kDefaultAlignment = 32;

// These describe how one file is laid out, so a rewritten file does not inherit them.
constexpr std::string_view kAlignmentKey = "general.alignment";
constexpr std::string_view kSplitPrefix = "split.";
constexpr std::string_view kScalePrefix = "inferlab.scale.";

inline std::string scale_key(std::string_view tensor) { return std::string(kScalePrefix).append(tensor); }

}  // namespace inferlab::engine
