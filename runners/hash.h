#pragma once

#include <filesystem>
#include <span>
#include <string>

namespace inferlab::lab {

// 128 bits in hexadecimal.
std::string hash_of(std::initializer_list<std::string_view> parts);
// Of their contents alone: neither their names nor their order matters.
std::string hash_of_files(std::span<const std::filesystem::path> files);

}  // namespace inferlab::lab
