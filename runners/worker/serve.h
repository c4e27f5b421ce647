// The worker's side of the protocol.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <stdexcept>

#include "runners/protocol/names.h"

namespace inferlab::worker {

// This build or host cannot run the cell. Any other exception is a failure.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

using Axes = std::map<std::string, std::string>;

// What a cell computes, to be held against the same from the scalar kernels.
struct Output {
  std::vector<float> values;
  size_t logits_per_row = 0;  // 0: the values are not logits
  bool routed = false;        // rounding can send a token to another expert
};

struct Scores {
  size_t tokens;
  double perplexity, perplexity_error;
  double divergence = 0, flips = 0;  // from the reference
};

// One call of a kernel.
struct Operation {
  std::string op, type;
  size_t rows, cols, batch;
  std::string kernel, reason;
  double seconds;
  double wait_seconds = 0;
  double decode_seconds = 0;
  size_t copied_bytes = 0;
};

// A prepared cell. Slices are asked for in order, and a pass starts again at 0.
struct Job {
  Job() = default;
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  virtual ~Job() = default;

  virtual void before_slice(size_t /*index*/) {}  // not timed
  virtual void slice(size_t index) = 0;
  virtual void warm_up() { slice(0); }
  virtual Output output() = 0;  // of a job that has run nothing else
  // Runs the slice too.
  virtual std::vector<Operation> profile(size_t /*index*/) {
    throw Unsupported("this test has no operations");
  }
  // The reference writes the file, and the others read it.
  virtual Scores quality(const std::string& /*predictions*/, bool /*is_reference*/) {
    throw Unsupported("this test has no quality");
  }

  // Per pass. Raise the version whenever a change here alters what is timed.
  int version = 1;
  double work = 1;
  std::string unit;
  double floor = 0;  // seconds; a smaller loss never blocks
  double flops = 0;
  double int_flops = 0;   // those of the flops that are products of integers
  double bf16_flops = 0;  // and those that are products of two bf16 values
  double bytes = 0;
  double footprint = 0;  // bytes that are read before any is read again
  std::vector<int> kinds{0};
};

// What a worker measures. It has one job at a time.
struct Subject {
  struct Device {
    std::string backend, name, driver;
    bool is_cpu;
    uint64_t bytes;
    std::string link;
  };
  struct Listing {
    std::string compiler, flags;
    std::map<std::string, std::vector<std::string>> offers;
    std::vector<std::string> unused_isas;
    std::vector<Device> devices{};
  };
  struct Limits {
    double compute, bandwidth;  // the least seconds for a pass
  };

  Subject() = default;
  Subject(const Subject&) = delete;
  Subject& operator=(const Subject&) = delete;
  virtual ~Subject() = default;

  virtual Listing list() = 0;
  virtual std::unique_ptr<Job> make_job(const Axes& cell, const TestName& test, const std::string& input,
                                        const std::string& tokens) = 0;
  virtual Axes settings() = 0;
  virtual bool pausable() = 0;
  virtual void wake() {}  // just before a slice's clock starts
  virtual double seconds_for(const std::function<void()>& slice);
  virtual std::vector<Operation> profile(Job& job, size_t index) { return job.profile(index); }
  virtual std::optional<Limits> limits(const Job& /*job*/) { return std::nullopt; }
};

size_t allocations();  // by this process so far
double now();          // CLOCK_MONOTONIC, which the lab reads too
// Throws Unsupported if the host has fewer CPUs.
void check_threads(size_t threads);

// Answers requests on standard input until it closes. Returns the exit code.
int serve(const std::function<std::unique_ptr<Subject>()>& make_subject);

}  // namespace inferlab::worker
