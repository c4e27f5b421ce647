#include "engine/fuzz/target.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>

#include "engine/error.h"

namespace inferlab::engine::fuzz {
namespace {

constexpr std::string_view kNextFile = "\n--next file--\n";

void write_files(const Target& target, std::string_view input, Folder folder) {
  std::vector<std::string> files = split_files(input);
  files.resize(target.files.size());
  for (size_t i = 0; i < files.size(); ++i) {
    const std::filesystem::path path = folder / target.files[i];
    std::filesystem::remove(path);
    if (!files[i].empty() && !(std::ofstream(path, std::ios::binary) << files[i] << std::flush)) {
      throw Error("cannot write {}", path.string());
    }
  }
}

}  // namespace

std::string join_files(const std::vector<std::string>& files) {
  return fmt::format("{}", fmt::join(files, kNextFile));
}

std::vector<std::string> split_files(std::string_view input) {
  std::vector<std::string> files;
  for (size_t at = 0; at <= input.size(); at += files.back().size() + kNextFile.size()) {
    files.emplace_back(input.substr(at, input.find(kNextFile, at) - at));
  }
  return files;
}

std::optional<std::string> run(const Target& target, std::string_view input, Folder scratch) {
  write_files(target, input, scratch);
  try {
    target.read(scratch);
    return std::nullopt;
  } catch (const Error& error) {
    std::string message = error.what();
    if (message.find(scratch.string()) == std::string::npos) throw Error("no file is named in: {}", message);
    if (std::ranges::any_of(message, [](unsigned char c) { return std::iscntrl(c) != 0; })) {
      throw Error("there is a control character in: {}", message);
    }
    return message;
  }
}

}  // namespace inferlab::engine::fuzz
