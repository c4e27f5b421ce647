// The lab's side of the worker protocol.
#pragma once

#include <memory>
#include <stdexcept>

#include "results-schema/records.h"
#include "runners/protocol/sampling.h"

namespace inferlab::lab {

// What a cell reads. Both sides of a comparison get the same file.
struct Input {
  std::filesystem::path path;  // empty if the cell needs none
  std::string hash;
  uint64_t bytes = 0;
  std::filesystem::path reference = {};  // the right output; empty if it is not known
  bool reference_is_base = false;        // it is only what the base computes
  std::string checked_test = {};         // whose output stands for the cell's; empty for its own
  std::filesystem::path tokens = {};     // of the user's text; empty for seeded ones
};

constexpr double kShortestSlice = 1e-12;

// A result, not an error of the lab's: it ends one arm of one round.
struct WorkerFailure : std::runtime_error {
  WorkerFailure(Status how, const std::string& message, bool crowded = false)
      : std::runtime_error(message), status(how), out_of_memory(crowded) {}

  Status status;
  bool out_of_memory;  // on a device, of which another worker may hold a part
};

// Every request may throw WorkerFailure.
class Worker {
 public:
  struct Listing {
    std::string compiler = {};
    std::string flags = {};
    std::map<std::string, std::vector<std::string>> offers =
        {};                                                // by axis: the values that work on this host
    std::vector<std::string> unused_isas = {};             // that the host has, above the best in the build
    std::vector<std::filesystem::path> mapped_files = {};  // the program and its libraries
    std::vector<Settings> cells = {};                      // if it has its own
    std::vector<Host::Device> devices = {};
  };
  struct Prepared {
    Workload workload;
    Settings settings;
    double seconds = 0;   // that the process ran for, with its start if this was the first request
    Metrics phases = {};  // the parts of that which the worker accounts for
  };

  struct Slice {
    double seconds;
    double untimed = 0;  // the rest of the request's wall time
    std::optional<double> allocations = {};
    // The request's wall time, in place of `untimed`, where the seconds are only a figure that it gave.
    std::optional<double> elapsed = {};
  };
  struct Output {
    size_t logits_per_row = 0;  // 0: the values are not logits
    bool routed = false;        // rounding can send a token to another expert
  };
  struct Usage {
    int64_t major_faults = 0;
    double memory = 0;       // bytes that are not backed by a file
    double peak_memory = 0;  // resident bytes, since the last prepare
  };

  Worker() = default;
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  virtual ~Worker() = default;

  virtual Listing list() = 0;
  virtual Prepared prepare(const Cell& cell, const Input& input) = 0;
  // A worker that can be paused is stopped after `turn`, and gives nothing yet: ask again to let it go on.
  virtual std::optional<Slice> slice(size_t index, Seconds turn) = 0;
  // What follows is optional, and gives nothing by default.

  // Events over the first slices of a pass, by name.
  virtual Metrics count(size_t /*slices*/) { return {}; }
  // The least seconds for a pass under each of the device's limits, as measured now.
  virtual Metrics limits() { return {}; }
  virtual std::vector<Route> profile(size_t /*index*/) { return {}; }
  // Over further slices.
  virtual std::vector<FunctionShare> sample() { return {}; }
  // Writes what the cell computes as f32, and ends the prepared cell.
  virtual std::optional<Output> output(const Cell& /*cell*/, const Input& /*input*/,
                                       const std::filesystem::path& /*file*/) {
    return std::nullopt;
  }
  // Runs a perplexity cell over all its tokens. The reference writes its predictions, and the others read
  // them.
  virtual Scores quality(const Cell& /*cell*/, const Input& /*input*/,
                         const std::filesystem::path& /*predictions*/, bool /*is_reference*/) {
    throw WorkerFailure(Status::unsupported, "this runner measures no quality");
  }
  virtual Usage usage() { return {}; }
};

// Throws WorkerFailure if the process ended or timed out instead.
void expect_answer(const Resident::Reply& reply, std::string_view request, Seconds timeout);

// A request that takes longer than `timeout` is a hang.
std::unique_ptr<Worker> start_worker(const Command& command, Seconds timeout);

}  // namespace inferlab::lab
