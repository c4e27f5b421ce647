// Workers whose subject runs on one of the engine's back ends.
#pragma once

#include "engine/backend/backend.h"
#include "runners/worker/serve.h"

namespace inferlab::worker {

struct Request {
  std::string subject;  // the model or the kernel
  std::string type;
  TestName test;
  std::string input;  // a file from the lab's generator, or the user's model
};

// Makes jobs on one back end, and may keep what they share.
using JobMaker = std::function<std::unique_ptr<Job>(const Request&)>;

int serve(const std::string& subject_axis, const std::function<JobMaker(engine::Backend&)>& attach);

}  // namespace inferlab::worker
