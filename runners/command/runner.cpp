#include "runners/command/runner.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "results-schema/error.h"
#include "results-schema/units.h"
#include "runners/pattern.h"
#include "runners/protocol/invoked.h"

namespace inferlab::lab {
namespace {

constexpr double kMiB = 1 << 20;

// One cell: something that an invocation shows.
struct Reading {
  Workload workload;
  std::function<double(const Finished&)> seconds;
};
using Readings = std::vector<std::pair<std::string, Reading>>;

Workload cost(std::string unit, double floor) {
  return {.version = 1,
          .inputs = "",
          .work = 1,
          .unit = std::move(unit),
          .kinds = {0},
          .floor = floor,
          .rate = false};
}

// The last, since programs print their totals at the end.
double figure_in(const Finished& finished, const Pattern& pattern, const std::string& name) {
  std::vector<Pattern::Match> matches = pattern.find_all(finished.out);
  if (matches.empty()) matches = pattern.find_all(finished.err);
  if (matches.empty())
    throw WorkerFailure(Status::failed, fmt::format("nothing in its output matches the figure {}", name));
  const std::string& text = matches.back()[1];
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || std::isnan(value) || value < 1e-20 ||
      value > 1e20) {
    throw WorkerFailure(Status::failed, fmt::format("the figure {} is \"{}\", which is not a number above 0",
                                                    name, tail(text, 1)));
  }
  return value;
}

void add_figure(const std::string& text, Readings& readings) {
  const auto parts = Pattern(R"((?s)^([\w.-]+)(?: +([^=]*[^= ]))? *=(.+))").find(text);
  if (!parts || Pattern((*parts)[3]).groups() != 1) {
    throw Error(R"(write a figure as 'NAME UNIT=EXPRESSION', with one group around the number, such as )"
                R"('decode t/s=speed: ([\d.]+)', not '{}')",
                text);
  }
  const std::string name = (*parts)[1];
  if (std::ranges::count(readings, name, &Readings::value_type::first) > 0)
    throw Error("there is a figure called {} already", name);
  Workload workload = cost((*parts)[2], 0);
  workload.inputs = (*parts)[3];
  workload.rate = more_is_better(workload.unit);
  const auto seconds = [workload, name, pattern = Pattern(workload.inputs)](const Finished& finished) {
    return workload.seconds(figure_in(finished, pattern, name));
  };
  readings.emplace_back(name, Reading{workload, seconds});
}

// The cells of a round share its invocations: the first cell makes them, and the others read them again.
class CommandWorker final : public Worker {
 public:
  CommandWorker(Command command, Readings readings, Seconds timeout)
      : command_(std::move(command)), readings_(std::move(readings)), timeout_(timeout) {}

  Listing list() override {
    Listing listing;
    for (const auto& [name, reading] : readings_) listing.cells.push_back({{"test", name}});
    return listing;
  }

  Prepared prepare(const Cell& cell, const Input& /*input*/) override {
    reading_ = &std::ranges::find(readings_, cell["test"], &Readings::value_type::first)->second;
    next_ = 0;
    return {reading_->workload, {}};
  }

  std::optional<Slice> slice(size_t /*index*/, Seconds /*turn*/) override {
    if (next_ == invocations_.size()) invocations_.push_back(invoke(command_, timeout_));
    const Finished& finished = invocations_[next_++];
    return Slice{.seconds = reading_->seconds(finished), .elapsed = finished.wall.count()};
  }

  std::vector<FunctionShare> sample() override {
    if (!functions_) functions_ = sample_functions(getpid(), [&] { invoke(command_, timeout_); });
    return *functions_;
  }

 private:
  Command command_;
  Readings readings_;
  Seconds timeout_;
  const Reading* reading_ = nullptr;
  std::vector<Finished> invocations_;
  size_t next_ = 0;
  std::optional<std::vector<FunctionShare>> functions_;
};

Ways attach(const Site& site) {
  Readings readings{
      {"wall", {cost("ms", 2e-4), [](const Finished& f) { return f.wall.count(); }}},
      {"cpu", {cost("ms", 1e-3), [](const Finished& f) { return std::max(f.cpu.count(), 1e-6); }}},
      {"memory", {cost("MiB", 16), [](const Finished& f) { return std::max(f.peak_memory, 1.0) / kMiB; }}}};
  for (const std::string& figure : site.figures) add_figure(figure, readings);
  const Command command{
      .words = {"sh", "-c", site.command}, .discards_output = site.figures.empty(), .placed = true};
  return {nullptr,
          [=](Seconds timeout) { return std::make_unique<CommandWorker>(command, readings, timeout); }};
}

Ways attach_worker(const Site& site) {
  return {[line = site.command](Seconds timeout) {
            return start_worker({.words = {"sh", "-c", line}, .placed = true}, timeout);
          },
          nullptr};
}

}  // namespace

Runner command_runner() { return {.name = "command", .outside = {{attach}}}; }
Runner worker_runner() { return {.name = "worker", .outside = {{attach_worker}}}; }

}  // namespace inferlab::lab
