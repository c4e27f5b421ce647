// The lab's side of the worker protocol.
#pragma once

#include <memory>
#include <stdexcept>

#include "results-schema/records.h"
#include "runners/protocol/process.h"

namespace inferlab::lab {

// What a cell reads. Both sides of a comparison get the same file.
struct Input {
  std::filesystem::path path;  // empty if the cell needs none
  std::string hash;
  uint64_t bytes = 0;
  std::filesystem::path reference = {};  // the right output; empty if it is not known
};

// A result, not an error of the lab's: it ends one arm of one round.
struct WorkerFailure : std::runtime_error {
  WorkerFailure(Status how, const std::string& message) : std::runtime_error(message), status(how) {}

  Status status;
};

// Every request may throw WorkerFailure.
class Worker {
 public:
  struct Listing {
    std::string compiler;
    std::string flags;
    std::map<std::string, std::vector<std::string>> offers;  // by axis: the values that work on this host
    std::vector<std::string> unused_isas;                    // that the host has, above the best in the build
    std::vector<std::filesystem::path> mapped_files;         // the program and its libraries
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
  // Events over the first slices of a pass, by name.
  virtual Metrics count(size_t slices) = 0;
  // The least seconds for a pass under each of the device's limits, as measured now. May be empty.
  virtual Metrics limits() = 0;
  virtual std::vector<Route> profile(size_t index) = 0;  // empty if the worker has no routes to tell
  // Writes what the cell computes as f32, and ends the prepared cell. Gives the number of logits in a row, or
  // 0 for other values, or nothing if the worker has no output to give.
  virtual std::optional<size_t> output(const Cell& cell, const Input& input,
                                       const std::filesystem::path& file) = 0;
  virtual Usage usage() = 0;
};

// A request that takes longer than `timeout` is a hang.
std::unique_ptr<Worker> start_worker(const Command& command, Seconds timeout);

}  // namespace inferlab::lab
