// Workers whose subject runs on one of the engine's back ends.
#pragma once

#include "engine/backend/backend.h"
#include "runners/worker/serve.h"

namespace inferlab::worker {

struct Request {
  std::string subject;  // the model or the kernel
  std::string type;
  TestName test;
  std::string input;   // a file from the lab's generator, or the user's model
  std::string tokens;  // a JSON file; empty for seeded ones
  std::string activations = "auto";
  std::string kv_type = "f16";
};

// For a job's int_flops and bf16_flops.
bool multiplies_integers(const kernels::Format& weights, std::string_view activations);
bool multiplies_bf16(const kernels::Format& weights, std::string_view activations);

// Makes jobs on one back end, and may keep what they share.
using JobMaker = std::function<std::unique_ptr<Job>(const Request&)>;

int serve(const std::string& subject_axis, const std::function<JobMaker(engine::Backend&)>& attach);

}  // namespace inferlab::worker
