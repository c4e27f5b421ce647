// What llama.cpp's line of features, "AVX = 1 | AVX2 = 0 | ...", says about a build.
#pragma once

#include <set>
#include <string>
#include <vector>

namespace inferlab::llama {

// The newest family that it uses, as the isa axis names it.
std::string best_isa(const std::string& features);

// Of the host's flags, as /proc/cpuinfo names them, those that llama.cpp could use and this build does not.
std::vector<std::string> unused_features(const std::string& features, const std::set<std::string>& host);

}  // namespace inferlab::llama
