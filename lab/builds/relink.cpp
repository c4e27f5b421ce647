#include "lab/builds/relink.h"

#include <fstream>

#include "results-schema/error.h"
#include "runners/protocol/process.h"

namespace inferlab::lab {
namespace {

namespace fs = std::filesystem;

constexpr const char* kOutputs = "relinked";

void run(const Command& command, const fs::path& kit) {
  const Finished finished = run_to_end(command);
  if (!finished.ok) {
    throw Error("cannot relink {}: {} ended with {}: {}", kit.filename().string(), command.words.front(),
                finished.ending, tail(finished.err, 3));
  }
}

// mold records an argument to a line, unquoted, after two options that make the kit the root of every path.
std::vector<std::string> recorded_link(const fs::path& kit) {
  std::vector<std::string> words{"mold"};
  std::ifstream response(kit / "response.txt");
  for (std::string line; std::getline(response, line);) {
    // The folder that it ran in is absent if no input was there.
    if (line.starts_with("-C ")) fs::create_directories(kit / fs::path(line.substr(3)).relative_path());
    if (line.starts_with("-C ") || line.starts_with("--chroot ")) {
      words.push_back(line.substr(0, line.find(' ')));
      line.erase(0, words.back().size() + 1);
    }
    words.push_back(line);
  }
  return words;
}

}  // namespace

std::string relinkable_flags() {
  const bool able = run_to_end({{"mold", "--help"}}).out.find("--shuffle-sections") != std::string::npos;
  return able ? "-fuse-ld=mold -Wl,--repro" : "";
}

void unpack_link(const fs::path& program, const fs::path& kit) {
  const fs::path archive = program.string() + ".repro.tar";
  if (!fs::exists(archive)) return;
  fs::create_directories(kit / kOutputs);
  try {
    run({{"tar", "--extract", "--strip-components=1", "--file", archive}, {}, kit}, kit);
    fs::remove(archive);
    Relinker(kit).program(1);
  } catch (const Error&) {
    fs::remove_all(kit);
    throw;
  }
}

// Clears away what killed labs have left. A newer program may belong to another host that shares the cache.
Relinker::Relinker(fs::path kit) : kit_(std::move(kit)) {
  std::error_code gone;
  for (const fs::directory_entry& entry : fs::directory_iterator(kit_ / kOutputs, gone)) {
    if (entry.last_write_time(gone) < fs::file_time_type::clock::now() - std::chrono::days(1)) {
      fs::remove_all(entry, gone);
    }
  }
}

fs::path Relinker::program(uint32_t seed) {
  if (folder_ && seed == seed_) return folder_->path / kit_.filename();
  seed_.reset();
  fs::path output = folder_.emplace(kit_ / kOutputs).path / kit_.filename();
  fs::create_directories(output.parent_path());
  std::vector<std::string> words = recorded_link(kit_);
  words.insert(words.end(), {"--no-fork", fmt::format("--shuffle-sections={}", seed), "-o",
                             "/" / output.lexically_relative(kit_)});
  run({words, {}, kit_}, kit_);
  seed_ = seed;
  return output;
}

}  // namespace inferlab::lab
