#include "engine/fuzz/target.h"

#include <algorithm>
#include <fstream>

#include "engine/error.h"

namespace inferlab::engine::fuzz {
namespace {

void write_files(const Target& target, std::string_view input, Folder folder) {
  for (const std::string_view name : target.files) {
    const std::string_view bytes = input.substr(0, input.find(kNextFile));
    input.remove_prefix(std::min(bytes.size() + kNextFile.size(), input.size()));
    std::filesystem::remove(folder / name);
    if (!bytes.empty() && !(std::ofstream(folder / name, std::ios::binary) << bytes << std::flush)) {
      throw Error("cannot write {}", (folder / name).string());
    }
  }
}

}  // namespace

std::optional<std::string> run(const Target& target, std::string_view input, Folder scratch) {
  write_files(target, input, scratch);
  try {
    target.read(scratch);
    return std::nullopt;
  } catch (const Error& error) {
    const std::string message = error.what();
    if (message.find(scratch.string()) == std::string::npos) throw Error("no file is named in: {}", message);
    if (std::ranges::any_of(message, [](unsigned char c) { return std::iscntrl(c) != 0; })) {
      throw Error("there is a control character in: {}", message);
    }
    return message;
  }
}

}  // namespace inferlab::engine::fuzz
