#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>

namespace inferlab::engine {

// A 128-bit hash in hexadecimal.
std::string content_hash(std::span<const std::byte> bytes);

// Returns FOLDER/HASH.gguf, named by its content, and calls `write` only if this very program has not
// followed the recipe before. The recipe must state all that the file depends on.
std::filesystem::path cached_file(const std::filesystem::path& folder, const std::string& recipe,
                                  const std::function<void(const std::filesystem::path&)>& write);

}  // namespace inferlab::engine
