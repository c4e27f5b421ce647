// What the store holds. docs/schema.md describes the tables.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "results-schema/cell.h"
#include "results-schema/units.h"

namespace inferlab::lab {

struct Host {
  struct Cache {
    std::string name;  // L1d, L2, ...
    int64_t bytes;
    int64_t count;
    int64_t cpus;  // that share one
  };
  struct CoreKind {
    std::string name;
    std::string cpus;  // a list such as 0-7,16
    int64_t cores;
  };
  struct NumaNode {
    int64_t number;
    std::string cpus;
    int64_t bytes;
  };
  struct Device {
    std::string backend;
    std::string name;
    std::string driver;
    bool is_cpu;
    int64_t bytes;
    std::string link;  // PCIe's speed and width; empty if unknown
  };

  std::string id;  // a hash of the name and the hardware class
  std::string name;
  std::string hardware_class;
  std::string architecture;
  std::string cpu_model;
  int64_t cores = 0;
  int64_t cpus = 0;
  std::string topology_xml;
  std::vector<Cache> caches;
  std::vector<CoreKind> core_kinds;  // fastest first
  std::vector<NumaNode> numa_nodes;
  std::vector<std::string> features;
  std::vector<Device> devices = {};  // one for each back end that has found one. They are no part of the id.
};

struct Build {
  std::string id;          // a hash of the rest
  std::string commit;      // empty for a program that was built elsewhere
  std::string dirty_tree;  // git's hash of the uncommitted tree, if there was one
  std::string variant;
  std::string compiler;
  std::string flags;
  std::string binary_hash;
};

struct Run {
  std::string id;  // a UUID
  std::string host;
  std::string started;  // ISO 8601, UTC
  std::string command;
  std::string lab_version;
  std::string kernel;
  std::string governor;
  std::string cpus;  // that the run was allowed to use
  double load = 0;   // over the minute before it
  std::optional<double>
      steal;  // the share of CPU time that the hypervisor took; unset if the run was cut short
};

// What an arm's slices did. Two arms can be compared only if these are equal.
struct Workload {
  int64_t version = 0;
  std::string inputs;  // a hash of the model or the weights
  double work = 0;     // per pass
  std::string unit;    // of work over seconds if it is a rate, else of seconds over work
  double flops = 0;    // per pass; 0 if unknown
  double bytes = 0;
  std::vector<int> kinds;  // one for each slice of a pass; slices of one kind do the same work

  double floor = 0;  // seconds per pass; a smaller loss never blocks
  bool rate = true;

  [[nodiscard]] double value(double seconds) const {
    return rate ? work / seconds : seconds / work / seconds_in(unit).value_or(1);
  }
  [[nodiscard]] double seconds(double value) const {
    return rate ? work / value : value * work * seconds_in(unit).value_or(1);
  }
  bool operator==(const Workload&) const = default;
};

// `discarded`: the timings are spoiled, by page faults that went to disk.
enum class Status : uint8_t { ok, discarded, unsupported, failed, hung };
std::string_view name(Status status);

// The operation of routes that are sampled functions. Their kernel is the name, and their reason the library.
constexpr std::string_view kFunction = "function";

// The calls of one operation and shape in one pass.
struct Route {
  std::string op;
  std::string type;
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t batch = 0;
  std::string kernel;
  std::string reason;
  int64_t calls = 0;
  double seconds = 0;
  // Parts of those seconds; 0 where the worker does not tell.
  double wait_seconds = 0;    // of the mean thread, for the others
  double decode_seconds = 0;  // to read and decode the weights
  double copied_bytes = 0;    // between the host and a device

  [[nodiscard]] auto key() const { return std::tuple(op, type, rows, cols, batch, kernel); }
  static constexpr std::array kAmounts{&Route::seconds, &Route::wait_seconds, &Route::decode_seconds,
                                       &Route::copied_bytes};
};

using Metrics = std::map<std::string, double, std::less<>>;

// Keys of an imported arm's metrics: what the other tool said of its repetitions.
constexpr const char* kReportedSeconds = "reported.seconds";  // their mean
constexpr const char* kReportedSpread = "reported.spread";    // their deviation, relative to it
constexpr const char* kReportedError =
    "reported.error";  // its relative standard error, for a measure of quality

// A build and a cell, in one round.
struct Arm {
  std::string build;
  Cell cell;
  Status status = Status::ok;
  std::string message;
  Workload workload;
  Settings settings;          // what the cell's axes resolved to
  std::vector<float> slices;  // seconds, in whole passes
  std::vector<Route> routes;  // only in rounds that were profiled
  Metrics metrics = {};       // memory, the output's error and the like
  uint32_t link_seed = 0;     // 0: the build as it was linked

  // A typical pass: each slice counts as the median of its kind, so that a busy neighbour does not.
  [[nodiscard]] double pass_seconds() const;
};

// The i'th slices of all arms ran next to each other.
struct Round {
  std::string run;
  int64_t number = 0;  // rounds of different cells that were taken together share it
  std::vector<Arm> arms;
  bool restarts = false;  // earlier rounds of these arms were set aside, and no longer count
};

// How well a model predicted some tokens, by itself and against a reference.
struct Scores {
  int64_t tokens = 0;
  double perplexity = 0;
  double perplexity_error = 0;  // standard
  double divergence = 0;        // KL, the mean over tokens
  double flips = 0;             // the share of tokens whose likeliest successor is not the reference's

  bool operator==(const Scores&) const = default;
};

// Of one form of a model: a weight type, an activation type and a KV type.
struct Quality {
  std::string build;
  Cell cell;
  Cell reference;
  std::string inputs;  // a hash of the model file and the tokens
  int64_t bytes = 0;   // of the model file
  Scores scores;

  bool operator==(const Quality&) const = default;
};

}  // namespace inferlab::lab
