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
    std::vector<std::filesystem::path> mapped_files;         // the program and its libraries
  };
  struct Prepared {
    Workload workload;
    Settings settings;
  };

  Worker() = default;
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  virtual ~Worker() = default;

  virtual Listing list() = 0;
  virtual Prepared prepare(const Cell& cell, const Input& input) = 0;
  virtual double slice(size_t index) = 0;                // seconds
  virtual std::vector<Route> profile(size_t index) = 0;  // empty if the worker has no routes to tell
  virtual int64_t major_faults() = 0;                    // since it started
};

// A request that takes longer than `timeout` is a hang.
std::unique_ptr<Worker> start_worker(const Command& command, Seconds timeout);

}  // namespace inferlab::lab
