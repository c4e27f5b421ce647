#include "lab/builds/outside.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <random>
#include <set>

#include "results-schema/error.h"
#include "runners/pattern.h"

namespace inferlab::lab {

namespace fs = std::filesystem;

namespace {

// Which physical pages hold a program's code can move its time by several percent: two builds with the same
// function differed by 8% in every round alike, since the system keeps a file's pages. So they are drawn
// again. Pages that any process has mapped stay as they are.
void move_in_memory(const fs::path& file) {
  constexpr size_t kLargest = 32 << 20;
  std::error_code gone;
  const size_t size = fs::file_size(file, gone);
  if (size > kLargest) return;
  const Descriptor in(open(file.c_str(), O_RDONLY | O_CLOEXEC), "open " + file.string());
  posix_fadvise(in.get(), 0, 0, POSIX_FADV_DONTNEED);
  // Filled first, so that some of the pages that were just freed are taken.
  std::vector<char> buffer(size + std::random_device()() % (size + 1));
  static_cast<void>(!read(in.get(), buffer.data(), size));
}

}  // namespace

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
  for (const fs::path& file : std::set(files.begin(), files.end())) {
    if (!file.string().starts_with("/usr/lib")) move_in_memory(file);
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
