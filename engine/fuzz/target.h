// The readers of untrusted files, as functions of one string of bytes.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace inferlab::engine::fuzz {

using Folder = const std::filesystem::path&;

// An input holds a target's files in order. An empty one is not written.
std::string join_files(const std::vector<std::string>& files);
std::vector<std::string> split_files(std::string_view input);

struct Target {
  std::string_view name;
  std::vector<std::string_view> files;
  void (*read)(Folder);                       // and use what was read
  std::vector<std::string> (*seeds)(Folder);  // valid inputs; the folder is scratch space
};

std::span<const Target> targets();

// Returns the message if the input is refused. Throws unless that is an Error, in one printable line that
// names the file or its folder.
std::optional<std::string> run(const Target& target, std::string_view input, Folder scratch);

}  // namespace inferlab::engine::fuzz
