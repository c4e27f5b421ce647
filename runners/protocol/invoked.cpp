#include "runners/protocol/invoked.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include "runners/pattern.h"

namespace inferlab::lab {

namespace fs = std::filesystem;

Finished invoke(const Command& command, Seconds timeout) {
  Finished finished = run_to_end(command, timeout);
  if (finished.timed_out)
    throw WorkerFailure(Status::hung, fmt::format("it did not end within {:g} s", timeout.count()));
  if (finished.ok) return finished;
  const std::string last_words = tail(finished.err, 3);
  throw WorkerFailure(Status::failed, fmt::format("it ended with {}{}{}", finished.ending,
                                                  last_words.empty() ? "" : ": ", last_words));
}

std::vector<fs::path> files_of(const Command& command) {
  static const Pattern library(R"((?m)=> (/.*) \(0x)");
  std::vector<fs::path> files{fs::canonical(command.words.front())};
  for (const Pattern::Match& m :
       library.find_all(run_to_end({{"ldd", files.front()}, command.environment}).out)) {
    files.push_back(fs::weakly_canonical(m[1]));
  }
  return files;
}

Settings library_path(const std::vector<fs::path>& folders) {
  std::vector<std::string> all(folders.begin(), folders.end());
  if (const char* inherited = std::getenv("LD_LIBRARY_PATH"); inherited != nullptr && *inherited != '\0')
    all.emplace_back(inherited);
  return {{"LD_LIBRARY_PATH", fmt::to_string(fmt::join(all, ":"))}};
}

bool is_program(const fs::path& path) { return access(path.c_str(), X_OK) == 0 && fs::is_regular_file(path); }

}  // namespace inferlab::lab
