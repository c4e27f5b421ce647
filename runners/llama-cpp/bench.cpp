#include "runners/llama-cpp/bench.h"

#include <fmt/format.h>
#include <unistd.h>

#include "runners/choices.h"
#include "runners/llama-cpp/settings.h"
#include "runners/loose_json.h"
#include "runners/pattern.h"
#include "runners/protocol/invoked.h"
#include "runners/protocol/names.h"

namespace inferlab::lab {
namespace {

constexpr int kWorkloadVersion = 1001;  // apart from the resident worker's

class BenchWorker final : public Worker {
 public:
  BenchWorker(Command program, Seconds timeout) : program_(std::move(program)), timeout_(timeout) {}

  Listing list() override {
    help();
    return {.mapped_files = files_of(program_)};
  }

  Prepared prepare(const Cell& cell, const Input& input) override {
    const TestName test = TestName::parse(cell["test"]).value();
    if (test.kind == "sample") throw WorkerFailure(Status::unsupported, "llama-bench does not sample");
    if (cell["isa"] != "auto")
      throw WorkerFailure(Status::unsupported, "llama-bench does not tell which ISA it was built for");
    backend_ = cell["backend"];
    command_ = program_;
    const bool after_prompt =
        test.kind == "tg" && test.depth > 0 && !has_flag("-d") && has_flag("-gp");  // ik_llama.cpp's way
    if (after_prompt) add("-gp", fmt::format("{},{}", test.depth, test.tokens));
    if (!after_prompt && test.depth > 0) add("-d", std::to_string(test.depth));
    add("-p", std::to_string(test.kind == "pp" ? test.tokens : 0));
    add("-n", std::to_string(test.kind == "tg" && !after_prompt ? test.tokens : 0));
    if (input.path.string().find(',') != std::string::npos)
      throw WorkerFailure(Status::unsupported, "llama-bench takes a comma in a path for a list");
    add("-m", input.path);
    add("-r", "1");
    add("-o", "json");
    if (cell["threads"] != "default") add("-t", cell["threads"]);
    if (!is_gpu(backend_) && has_flag("-ngl")) add("-ngl", "0");
    for (const LlamaSetting& setting : kLlamaSettings) {
      if (!cell[setting.axis].empty()) add(setting.short_flag, cell[setting.axis]);
    }
    return {{.version = kWorkloadVersion,
             .inputs = input.hash,
             .work = static_cast<double>(test.tokens),
             .unit = "t/s",
             .kinds = {0}},
            {}};
  }

  std::optional<Slice> slice(size_t /*index*/, Seconds /*turn*/) override {
    const Finished finished = invoke(command_, timeout_);
    usage_.peak_memory = finished.peak_memory;
    double seconds = 0;
    std::string backends;
    try {
      const nlohmann::json result = leading_object(finished.out.substr(finished.out.find('{'))).value().value;
      seconds = 1e-9 * result.at("avg_ns").get<double>();
      backends = result.value(backend_, nlohmann::json()) == true ? backend_
                                                                  : lower_case(result.value("backends", ""));
    } catch (const std::exception&) {
      throw WorkerFailure(Status::failed,
                          "llama-bench gave no result: " + tail(finished.out + finished.err, 3));
    }
    if (backend_ != "cpu" && backends.find(backend_) == std::string::npos) {
      throw WorkerFailure(Status::unsupported, fmt::format("this build has no {} back end", backend_));
    }
    return Slice{.seconds = std::max(seconds, kShortestSlice), .elapsed = finished.wall.count()};
  }

  std::vector<FunctionShare> sample() override {
    return sample_functions(getpid(), [&] { invoke(command_, timeout_); });
  }
  Usage usage() override { return usage_; }

 private:
  const std::string& help() {
    if (!help_) {
      Command asking = program_;
      asking.words.emplace_back("--help");
      help_ = invoke(asking, timeout_).out;
    }
    return *help_;
  }

  bool has_flag(std::string_view flag) {
    return Pattern(fmt::format(R"((?m)^\s*{}[, ])", flag)).occurs_in(help());
  }

  void add(std::string_view flag, const std::string& value) {
    if (!has_flag(flag))
      throw WorkerFailure(Status::unsupported, fmt::format("this llama-bench has no {}", flag));
    command_.words.insert(command_.words.end(), {std::string(flag), value});
  }

  Command program_;
  Seconds timeout_;
  std::optional<std::string> help_;
  Command command_;
  std::string backend_;
  Usage usage_;
};

}  // namespace

std::unique_ptr<Worker> start_llama_bench(const Command& program, Seconds timeout) {
  return std::make_unique<BenchWorker>(program, timeout);
}

}  // namespace inferlab::lab
