#include "lab/builds/outside.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "results-schema/error.h"
#include "runners/pattern.h"

namespace inferlab::lab {

namespace fs = std::filesystem;

std::string variant_for(const Cell& cell) {
  std::vector<std::string> parts;
  for (const char* axis : {"isa", "backend"}) {
    if (cell.axes().contains(axis)) parts.push_back(cell[axis]);
  }
  return fmt::to_string(fmt::join(parts, "-"));
}

std::unique_ptr<Worker> OutsideBuild::start(const Cell& cell, Seconds timeout) const {
  const auto way = ways.find(ways.contains(variant_for(cell)) ? variant_for(cell) : "");
  if (cell["runner"] != runner || way == ways.end()) {
    throw WorkerFailure(Status::unsupported, fmt::format("this build has no {} worker", cell["runner"]));
  }
  return (invoked ? way->second.invoked : way->second.resident)(timeout);
}

void gather_build(const Runner& runner, const fs::path& tree, const fs::path& folder) {
  static const Pattern library(R"(\.so(\.\d+)*$)");
  std::vector<fs::path> files(fs::recursive_directory_iterator(tree), {});
  // Of two with one name, that nearer the top wins: the others are examples' and other projects' copies.
  std::ranges::sort(files, {},
                    [](const fs::path& file) { return std::pair(std::ranges::distance(file), file); });
  fs::create_directories(folder);
  for (const fs::path& file : files) {
    const fs::path kept = folder / file.filename();
    if (!fs::is_regular_file(file) || fs::exists(fs::symlink_status(kept))) continue;
    if (!library.occurs_in(file.filename().string()) && !runner.outside->needs(file)) continue;
    // A library has several names, which must stay one file. It may also lie on another file system.
    std::error_code unlinkable;
    fs::create_hard_link(fs::canonical(file), kept, unlinkable);
    if (unlinkable) fs::copy_file(file, kept);
  }
}

void check_apart(const OutsideBuild& base, const OutsideBuild& head) {
  if (base.path.empty() || head.path.empty() || fs::equivalent(base.path, head.path)) return;
  for (const fs::path& file : base.files) {
    if (!file.filename().string().starts_with("libllama.so") || std::ranges::count(head.files, file) == 0)
      continue;
    throw Error(
        "{} and {} both load {}, so they would run the same code. Put each side's libllama and libggml files "
        "in its own folder",
        base.path.string(), head.path.string(), file.string());
  }
}

}  // namespace inferlab::lab
