#include "runners/protocol/sampling.h"

#include <fstream>

#include "runners/pattern.h"
#include "runners/temporary.h"

namespace inferlab::lab {
namespace {

constexpr Seconds kSampledFor{0.3};
constexpr Seconds kPatience{60};
constexpr double kLeastShare = 0.005;

}  // namespace

std::vector<FunctionShare> read_perf_report(const std::string& report, const std::string& left_out_program) {
  static const Pattern line(
      R"((?m)^[^\t\n]*\t *(\d+) *\t([^\t\n]*?) *\t([^\t\n]*?) *\t\[.\] ([^\t\n]*?) *$)");
  // Neither a compiler's copy of a function nor a library's version makes it another function.
  static const Pattern copy(R"( ?\[clone [^\]]*\]|(\.(isra|constprop|part|cold|lto_priv|llvm)\.?\d*)+$)");
  static const Pattern version(R"((?<=\.so)\..*)");
  std::map<std::string, FunctionShare> functions;
  double total = 0;
  for (const Pattern::Match& m : line.find_all(report)) {
    if (m[2] == left_out_program) continue;
    const std::string library = version.replace(m[3], "");
    const bool unnamed = m[4].starts_with("0x") || m[4].starts_with("0000");
    const std::string name = unnamed
                                 ? "code without symbols" + (library.ends_with(".so") ? " in " + library : "")
                                 : copy.replace(m[4], "");
    functions.try_emplace(name, FunctionShare{name, library, 0}).first->second.share += std::stod(m[1]);
    total += std::stod(m[1]);
  }
  std::vector<FunctionShare> shares;
  for (auto& [name, function] : functions) {
    function.share /= total;
    if (function.share >= kLeastShare) shares.push_back(std::move(function));
  }
  return shares;
}

std::vector<FunctionShare> sample_functions(pid_t process, const std::function<void()>& step) {
  const Temporary data(std::filesystem::temp_directory_path());
  // perf starts the shell once it is sampling, and ends when the shell does.
  Resident perf({{"perf", "record", "--quiet", "--no-buildid", "--no-buildid-cache", "--no-bpf-event", "-e",
                  "cpu-clock", "-F", "4000", "-p", std::to_string(process), "-o", data.path, "--", "sh", "-c",
                  "echo; read -r line"}});
  if (!perf.speaks(kPatience)) return {};
  for (const auto end = std::chrono::steady_clock::now() + kSampledFor;
       std::chrono::steady_clock::now() < end;)
    step();
  perf.finish(kPatience);

  std::string own_name;
  std::getline(std::ifstream("/proc/self/comm"), own_name);
  const Finished report = run_to_end({{"perf", "report", "--stdio", "--quiet", "--show-nr-samples", "--sort",
                                       "comm,dso,sym", "--field-separator", "\t", "-i", data.path},
                                      {{"PERF_CONFIG", "/dev/null"}, {"DEBUGINFOD_URLS", ""}}},
                                     kPatience);
  return read_perf_report(report.out, own_name);
}

}  // namespace inferlab::lab
