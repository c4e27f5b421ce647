// The worker's side of the protocol, for subjects that run on one of the engine's back ends.
#pragma once

#include <functional>
#include <stdexcept>

#include "engine/backend/backend.h"
#include "runners/protocol/names.h"

namespace inferlab::worker {

// This build or host cannot run the cell. Any other exception is a failure.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Request {
  std::string subject;  // the model or the kernel
  std::string type;
  TestName test;
  std::string input;  // a file from the lab's generator, or the user's model
};

// What a cell computes, to be held against the same from the scalar kernels.
struct Output {
  std::vector<float> values;
  size_t logits_per_row = 0;  // 0: the values are not logits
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

  // Per pass. Raise the version whenever a change here alters what is timed.
  int version = 1;
  double work = 1;
  std::string unit;
  double floor = 0;  // seconds; a smaller loss never blocks
  double flops = 0;
  double int_flops = 0;  // those of the flops that are products of quantised weights
  double bytes = 0;
  double footprint = 0;  // bytes that are read before any is read again
  std::vector<int> kinds{0};
};

// Makes jobs on one back end, and may keep what they share.
using JobMaker = std::function<std::unique_ptr<Job>(const Request&)>;

size_t allocations();  // by this process so far

// Answers requests on standard input until it closes. Returns the exit code.
int serve(const std::string& subject_axis, const std::function<JobMaker(engine::Backend&)>& attach);

}  // namespace inferlab::worker
