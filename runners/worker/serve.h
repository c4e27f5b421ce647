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

// A prepared cell. Slices are asked for in order, and a pass starts again at 0.
struct Job {
  Job() = default;
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  virtual ~Job() = default;

  virtual void before_slice(size_t /*index*/) {}  // not timed
  virtual void slice(size_t index) = 0;

  // Per pass. Raise the version whenever a change here alters what is timed.
  int version = 1;
  double work = 0;
  std::string unit;
  double flops = 0;
  double bytes = 0;
  std::vector<int> kinds;
};

// Makes jobs on one back end, and may keep what they share.
using JobMaker = std::function<std::unique_ptr<Job>(const Request&)>;

// Answers requests on standard input until it closes. Returns the exit code.
int serve(const std::string& subject_axis, const std::function<JobMaker(engine::Backend&)>& attach);

}  // namespace inferlab::worker
