#include "runners/protocol/worker.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <fstream>
#include <set>
#include <sstream>

#include "runners/protocol/counters.h"
#include "runners/protocol/names.h"

namespace inferlab::lab {
namespace {

using nlohmann::json;

void require(bool condition, const char* problem) {
  if (!condition) throw std::invalid_argument(problem);
}

json about(const char* op, const Cell& cell, const Input& input, json request = json::object()) {
  request.update({{"op", op}, {"cell", cell.axes()}, {"input", input.path.string()}});
  if (!input.tokens.empty()) request["tokens"] = input.tokens.string();
  return request;
}

class ProcessWorker final : public Worker {
 public:
  ProcessWorker(const Command& command, Seconds timeout) : process_(command), timeout_(timeout) {}

  Listing list() override {
    return ask({{"op", "list"}}, [&](const json& reply) {
      if (const int version = reply.at("protocol"); version > kProtocolVersion) {
        throw WorkerFailure(
            Status::failed,
            fmt::format("the worker speaks protocol {}, and this lab only up to {}; upgrade the lab", version,
                        kProtocolVersion));
      }
      std::vector<Host::Device> devices;
      for (const json& d : reply.value("devices", json::array())) {
        devices.push_back({d.at("backend"), d.at("name"), d.value("driver", ""), d.value("is_cpu", false),
                           d.at("bytes"), d.value("link", "")});
      }
      return Listing{reply.value("compiler", ""),
                     reply.value("flags", ""),
                     reply.value("offers", decltype(Listing::offers){}),
                     reply.value("unused_isas", std::vector<std::string>{}),
                     mapped_files(),
                     reply.value("cells", std::vector<Settings>{}),
                     devices};
    });
  }

  Prepared prepare(const Cell& cell, const Input& input) override {
    std::ofstream(proc("clear_refs")) << 5;  // resets the peak of resident memory
    return ask(about("prepare", cell, input), [&](const json& reply) {
      const json& w = reply.at("workload");
      const Workload workload{w.at("version"),
                              input.hash,
                              w.at("work"),
                              w.at("unit"),
                              w.value("flops", 0.0),
                              w.value("bytes", 0.0),
                              w.value("kinds", std::vector<int>{0}),
                              w.value("floor", 0.0),
                              !seconds_in(w.at("unit").get<std::string>())};
      require(workload.work > 0 && !workload.kinds.empty(), "a pass must have work and slices");
      pausable_ = reply.value("pausable", false);
      slices_ = workload.kinds.size();
      return Prepared{workload, reply.value("settings", Settings{}), process_.ran().count(),
                      reply.value("phases", Metrics{})};
    });
  }

  std::optional<Slice> slice(size_t index, Seconds turn) override {
    return attend(
        {{"op", "slice"}, {"index", index}}, pausable_ ? turn : Seconds::max(), [&](const json& reply) {
          Slice slice{reply.at("seconds")};
          require(slice.seconds >= kShortestSlice && slice.seconds <= 1e9, "a slice must take some time");
          if (pausable_) {
            const Seconds start(reply.at("start").get<double>());
            const Seconds stopped = process_.stopped_between(start, start + Seconds(slice.seconds));
            slice.seconds = std::max(slice.seconds - stopped.count(), kShortestSlice);
          }
          slice.untimed = std::max(0.0, process_.ran().count() - slice.seconds);
          if (reply.contains("allocations")) slice.allocations = reply["allocations"].get<double>();
          return slice;
        });
  }

  Metrics count(size_t slices) override {
    const Counters counters(process_.pid());
    for (size_t index = 0; index < slices; ++index) slice(index, Seconds::max());
    return counters.totals();
  }

  std::vector<FunctionShare> sample() override {
    size_t next = 0;
    return sample_functions(process_.pid(), [&] { slice(next++ % slices_, Seconds::max()); });
  }

  Metrics limits() override {
    const auto read = [](const json& reply) {
      return Metrics{{"compute", reply.value("compute", 0.0)}, {"bandwidth", reply.value("bandwidth", 0.0)}};
    };
    return ask_if_supported({{"op", "limits"}}, read).value_or(Metrics{});
  }

  std::vector<Route> profile(size_t index) override {
    const auto read = [](const json& reply) {
      std::vector<Route> routes;
      for (const json& r : reply.at("routes")) {
        routes.push_back({r.at("op"), r.value("type", ""), r.value("rows", 0), r.value("cols", 0),
                          r.value("batch", 0), r.at("kernel"), r.value("reason", ""), r.value("calls", 1),
                          r.at("seconds"), r.value("wait_seconds", 0.0), r.value("decode_seconds", 0.0),
                          r.value("copied_bytes", 0.0)});
      }
      return routes;
    };
    return ask_if_supported({{"op", "profile"}, {"index", index}}, read).value_or(std::vector<Route>{});
  }

  std::optional<Output> output(const Cell& cell, const Input& input,
                               const std::filesystem::path& file) override {
    return ask_if_supported(about("output", cell, input, {{"file", file.string()}}), [](const json& reply) {
      return Output{reply.value("logits_per_row", size_t{0}), reply.value("routed", false)};
    });
  }

  Scores quality(const Cell& cell, const Input& input, const std::filesystem::path& predictions,
                 bool is_reference) override {
    return ask(about("quality", cell, input, {{"file", predictions.string()}, {"reference", is_reference}}),
               [](const json& r) {
                 return Scores{r.at("tokens"), r.at("perplexity"), r.at("perplexity_error"),
                               r.at("kl_divergence"), r.at("flips")};
               });
  }

  Usage usage() override {
    // Major faults are the tenth field after the program's name, which may itself hold spaces.
    std::string line;
    std::getline(std::ifstream(proc("stat")), line);
    std::istringstream fields(line.substr(line.rfind(')') + 1));
    Usage usage{0, bytes_in(proc("smaps_rollup"), "Anonymous:"), bytes_in(proc("status"), "VmHWM:")};
    for (int i = 0; i < 9; ++i) fields >> line;
    fields >> usage.major_faults;
    return usage;
  }

 private:
  [[nodiscard]] std::string proc(std::string_view file) const {
    return fmt::format("/proc/{}/{}", process_.pid(), file);
  }

  template <class Read>
  std::invoke_result_t<Read, json> ask(const json& request, const Read& read) {
    while (true) {
      if (auto answer = attend(request, Seconds::max(), read)) return *std::move(answer);
    }
  }

  // Sends the request unless it is under way, and gives the worker one turn to answer.
  template <class Read>
  std::optional<std::invoke_result_t<Read, json>> attend(const json& request, Seconds turn,
                                                         const Read& read) {
    if (!under_way_) process_.send(request.dump());
    const std::optional<Resident::Reply> answer = process_.resume(timeout_, turn);
    under_way_ = !answer;
    if (!answer) return std::nullopt;
    const std::string op = request.at("op");
    expect_answer(*answer, op, timeout_);
    const std::string& text = answer->text;
    try {
      const json reply = json::parse(text);
      if (reply.contains("unsupported")) throw WorkerFailure(Status::unsupported, reply["unsupported"]);
      if (reply.contains("error")) {
        throw WorkerFailure(Status::failed, reply["error"], reply.value("out_of_memory", false));
      }
      return read(reply);
    } catch (const WorkerFailure&) {
      throw;
    } catch (const std::exception& error) {
      throw WorkerFailure(Status::failed,
                          fmt::format("a bad answer to \"{}\" ({}): {}", op, error.what(), tail(text, 1)));
    }
  }

  template <class Read>
  std::optional<std::invoke_result_t<Read, json>> ask_if_supported(const json& request,
                                                                   const Read& read) try {
    return ask(request, read);
  } catch (const WorkerFailure& failure) {
    if (failure.status != Status::unsupported) throw;
    return std::nullopt;
  }

  [[nodiscard]] std::vector<std::filesystem::path> mapped_files() const {
    std::set<std::string> files;
    std::ifstream maps(proc("maps"));
    for (std::string line; std::getline(maps, line);) {
      if (const size_t path = line.find('/'); path != std::string::npos) files.insert(line.substr(path));
    }
    return {files.begin(), files.end()};
  }

  Resident process_;
  Seconds timeout_;
  size_t slices_ = 0;  // in a pass
  bool pausable_ = false;
  bool under_way_ = false;
};

}  // namespace

void expect_answer(const Resident::Reply& reply, std::string_view request, Seconds timeout) {
  if (reply.failure == Resident::Failure::timed_out) {
    throw WorkerFailure(Status::hung,
                        fmt::format("no answer to \"{}\" within {:g} s", request, timeout.count()));
  }
  if (reply.failure == Resident::Failure::ended)
    throw WorkerFailure(Status::failed, "the worker ended with " + reply.text);
}

std::unique_ptr<Worker> start_worker(const Command& command, Seconds timeout) {
  return std::make_unique<ProcessWorker>(command, timeout);
}

}  // namespace inferlab::lab
