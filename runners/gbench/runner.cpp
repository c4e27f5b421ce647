#include "runners/gbench/runner.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <random>
#include <sstream>

#include "results-schema/error.h"
#include "runners/gbench/results.h"
#include "runners/loose_json.h"
#include "runners/pattern.h"
#include "runners/protocol/invoked.h"
#include "runners/temporary.h"

namespace inferlab::lab {
namespace {

namespace fs = std::filesystem;

// With no suffix, which versions before 1.8 refuse and later ones only warn about.
constexpr const char* kSliceTime = "0.001";
constexpr const char* kSampledTime = "0.1";

std::string read_file(const fs::path& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

// Told by its bytes, since it is not for the lab to start every program in a folder.
bool is_suite(const fs::path& file) {
  if (!is_program(file) || file.filename().string().find(".so") != std::string::npos) return false;
  const std::string bytes = read_file(file);
  return bytes.starts_with("\177ELF") && (bytes.find("benchmark_list_tests") != std::string::npos ||
                                          bytes.find("libbenchmark") != std::string::npos);
}

// By the value of the suite axis, which a lone program does without.
using Suites = std::map<std::string, Command>;

Suites find_suites(const fs::path& path) {
  if (!fs::is_directory(path)) {
    if (!is_program(path)) throw Error("{} is not a program", path.string());
    return {{"", {{path}}}};
  }
  Suites suites;
  for (const fs::path& folder : {path, path / "bin"}) {
    std::error_code absent;
    for (const fs::path& file : fs::directory_iterator(folder, absent)) {
      if (is_suite(file)) suites[file.filename()] = {{file}, library_path({folder, path / "lib"})};
    }
  }
  if (suites.empty()) throw Error("{} has no Google Benchmark program", path.string());
  return suites;
}

// As a POSIX expression, in which a backslash before most characters is an error.
std::string exactly(const std::string& name) {
  static const Pattern escaped(R"([\\^\[])");
  static const Pattern bracketed(R"([.{()*+?$|])");
  return "^" + bracketed.replace(escaped.replace(name, "\\$0"), "[$0]") + "$";
}

Finished list_benchmarks(Command suite, Seconds timeout) {
  suite.words.insert(suite.words.end(),
                     {"--benchmark_list_tests=true", "--benchmark_filter=.", "--benchmark_format=console"});
  suite.environment["LAB_RESIDENT"] = "ask";
  return invoke(suite, timeout);
}

class SuiteWorker final : public Worker {
 public:
  SuiteWorker(Suites suites, bool resident, Seconds timeout)
      : suites_(std::move(suites)), resident_(resident), timeout_(timeout) {}

  Listing list() override {
    Listing listing;
    for (const auto& [suite, command] : suites_) {
      std::ranges::copy(files_of(command), std::back_inserter(listing.mapped_files));
      std::istringstream names(list_benchmarks(command, timeout_).out);
      for (std::string name; std::getline(names, name);) {
        if (!name.empty()) listing.cells.push_back({{"test", name}, {"suite", suite}});
      }
    }
    return listing;
  }

  Prepared prepare(const Cell& cell, const Input& /*input*/) override {
    if (!suites_.contains(cell["suite"]))
      throw WorkerFailure(Status::unsupported, "this side has no such suite");
    suite_ = suites_.at(cell["suite"]);
    suite_.placed = true;
    name_ = cell["test"];
    if (resident_ && !process_) {
      suite_.environment["LAB_RESIDENT"] = "serve";
      process_.emplace(suite_);
    }
    return {
        {.version = resident_ ? 2 : 1, .inputs = "", .work = 1, .unit = "ns", .kinds = {0}, .rate = false},
        {}};
  }

  std::optional<Slice> slice(size_t /*index*/, Seconds /*turn*/) override {
    const Seconds elapsed = run(kSliceTime);
    return Slice{.seconds = std::max(reported_seconds(), kShortestSlice), .elapsed = elapsed.count()};
  }

  std::vector<FunctionShare> sample() override {
    return sample_functions(process_ ? process_->pid() : getpid(), [&] { run(kSampledTime); });
  }

 private:
  Seconds run(const std::string& least_time) {
    fs::remove(report_.path);
    const std::vector<std::string> arguments{"--benchmark_filter=" + exactly(name_),
                                             "--benchmark_min_time=" + least_time,
                                             "--benchmark_repetitions=1", "--benchmark_out_format=json",
                                             "--benchmark_out=" + report_.path.string()};
    if (process_) {
      process_->send(fmt::to_string(fmt::join(arguments, "\t")));
      expect_answer(*process_->resume(timeout_), name_, timeout_);
      return process_->ran();
    }
    Command command = suite_;
    command.words.insert(command.words.end(), arguments.begin(), arguments.end());
    // Newer versions turn address randomisation off, and a stack at one fixed place favours one side.
    command.environment["LAB_PADDING"] = std::string(std::random_device()() % 4096, '.');
    return invoke(command, timeout_).wall;
  }

  [[nodiscard]] double reported_seconds() const try {
    const std::string text = read_file(report_.path);
    if (text.empty()) throw WorkerFailure(Status::unsupported, "this side has no such benchmark");
    const std::optional<LooseObject> report = leading_object(text);
    if (!report) throw WorkerFailure(Status::failed, "its report breaks off");
    std::vector<gbench::Row> rows;
    for (const nlohmann::json& entry : report->value.at("benchmarks"))
      rows.push_back(gbench::read_row(entry));
    const gbench::Row row = gbench::combine(rows).at(0).row;
    if (row.status != Status::ok) throw WorkerFailure(row.status, row.message);
    return row.time * seconds_in(row.unit).value();
  } catch (const WorkerFailure&) {
    throw;
  } catch (const std::exception& error) {
    throw WorkerFailure(Status::failed, fmt::format("cannot read its report: {}", error.what()));
  }

  Suites suites_;
  bool resident_;
  Seconds timeout_;
  Temporary report_{fs::temp_directory_path()};
  std::optional<Resident> process_;
  Command suite_;
  std::string name_;
};

Ways attach(const Site& site) {
  const Suites suites = find_suites(site.path);
  const auto way = [&](bool resident) -> Ways::Start {
    return [=](Seconds timeout) { return std::make_unique<SuiteWorker>(suites, resident, timeout); };
  };
  const bool resident = std::ranges::all_of(suites, [&](const auto& suite) {
    return list_benchmarks(suite.second, site.timeout).err.find("LAB_RESIDENT=1") != std::string::npos;
  });
  return {resident ? way(true) : nullptr, way(false)};
}

}  // namespace

Runner gbench_runner() { return {.name = "gbench", .outside = {{attach, is_suite, is_suite}}}; }

}  // namespace inferlab::lab
