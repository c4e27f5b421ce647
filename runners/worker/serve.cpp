#include "runners/worker/serve.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>
#include <set>

#include "engine/backend/cores.h"

namespace inferlab::worker {
namespace {

using nlohmann::json;

// CLOCK_MONOTONIC, which the lab reads too.
double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Empty when cells can use the ISA.
std::string obstacle(const kernels::IsaInfo& info) {
  if (!info.on_this_host()) return fmt::format("this host lacks {}", info.name);
  return kernels::is_built(info.isa) ? "" : fmt::format("this build has no {} kernels", info.name);
}

json list() {
  json offers{{"isa", json::array()}, {"backend", json::array()}};
  json unused = json::array();
  for (const kernels::IsaInfo& info : kernels::isas()) {
    if (info.on_this_host()) unused.push_back(info.name);
    if (!obstacle(info).empty()) continue;
    offers["isa"].push_back(info.name);
    unused.clear();
  }
  for (const engine::BackendInfo& info : engine::backends()) {
    if (info.make != nullptr) offers["backend"].push_back(info.name);
  }
  return {{"protocol", kProtocolVersion},
          {"compiler", INFERLAB_COMPILER},
          {"flags", INFERLAB_FLAGS},
          {"offers", offers},
          {"unused_isas", unused}};
}

std::unique_ptr<engine::Backend> backend_for(const json& cell) {
  engine::BackendOptions options;
  if (const std::string isa = cell.value("isa", ""); !isa.empty()) {
    const auto info = std::ranges::find(kernels::isas(), isa, &kernels::IsaInfo::name);
    if (info == kernels::isas().end()) throw Unsupported(fmt::format("this build has no {} kernels", isa));
    if (const std::string why = obstacle(*info); !why.empty()) throw Unsupported(why);
    options.isa_cap = info->isa;
  }
  options.threads = std::stoul(cell.value("threads", "0"));
  if (const size_t cpus = engine::usable_cores().cpus.size(); options.threads > cpus) {
    throw Unsupported(fmt::format("this host has {} CPUs for {} threads", cpus, options.threads));
  }
  const std::string name = cell.value("backend", "cpu");
  const auto info = std::ranges::find(engine::backends(), name, &engine::BackendInfo::name);
  if (info == engine::backends().end() || info->make == nullptr) {
    throw Unsupported(fmt::format("this build has no {} back end", name));
  }
  return info->make(options);
}

class Server {
 public:
  Server(std::string subject_axis, std::function<JobMaker(engine::Backend&)> attach)
      : subject_axis_(std::move(subject_axis)), attach_(std::move(attach)) {}

  json answer(const json& request) {
    const std::string op = request.at("op");
    if (op == "list") return list();
    if (op == "prepare") return prepare(request);
    if (op == "output") return output(request);
    if (op == "limits") return limits();
    if (op == "slice") return slice(request.at("index"), false);
    if (op == "profile") return profile(request.at("index"));
    throw Unsupported("this worker does not know the request " + op);
  }

 private:
  std::unique_ptr<Job> make_job(const json& request) {
    job_.reset();
    json cell = request.at("cell");
    const std::string input = request.value("input", "");
    const std::set<std::string> known{"runner", subject_axis_, "type", "isa", "backend", "threads", "test"};
    for (const auto& [axis, value] : cell.items()) {
      if (!known.contains(axis)) throw Unsupported("this build cannot honour the axis " + axis);
    }
    const std::optional<TestName> test = TestName::parse(cell.at("test"));
    if (!test) throw Unsupported("this build does not know the test " + cell.at("test").dump());
    // Cells that differ only in their test share the back end and whatever is loaded on it.
    cell["test"] = input;
    if (cell != attached_) {
      attached_ = nullptr;
      make_job_ = nullptr;
      backend_.reset();
      backend_ = backend_for(cell);
      make_job_ = attach_(*backend_);
      attached_ = cell;
    }
    return make_job_({cell.at(subject_axis_), cell.value("type", ""), *test, input});
  }

  json output(const json& request) {
    const Output output = make_job(request)->output();
    const std::string path = request.at("file");
    std::ofstream file(path, std::ios::binary);
    file.write(reinterpret_cast<const char*>(output.values.data()),
               std::ssize(std::as_bytes(std::span(output.values))));
    if (!file.flush()) throw std::runtime_error("cannot write " + path);
    return {{"logits_per_row", output.logits_per_row}};
  }

  json prepare(const json& request) {
    const double start = now();
    job_ = make_job(request);
    const double loaded = now();
    job_->warm_up();
    return {{"workload",
             {{"version", job_->version},
              {"work", job_->work},
              {"unit", job_->unit},
              {"floor", job_->floor},
              {"flops", job_->flops},
              {"bytes", job_->bytes},
              {"kinds", job_->kinds}}},
            {"settings", backend_->settings()},
            {"phases", {{"load", loaded - start}, {"warm-up", now() - loaded}}},
            {"pausable", true}};
  }

  json slice(size_t index, bool profiled) {
    if (!job_ || index >= job_->kinds.size()) {
      throw std::runtime_error("there is no such slice; prepare a cell first");
    }
    job_->before_slice(index);
    backend_->wake();
    if (profiled) backend_->begin_profile();
    const size_t allocated = allocations();
    const double start = now();
    job_->slice(index);
    backend_->synchronize();
    const double seconds = now() - start;
    const size_t made = allocations() - allocated;
    return {{"start", start}, {"seconds", seconds}, {"allocations", made}};
  }

  json profile(size_t index) {
    double outside = slice(index, true).at("seconds");
    std::map<std::tuple<std::string, size_t, size_t, size_t>, std::pair<engine::OpRecord, size_t>> sums;
    for (const engine::OpRecord& r : backend_->end_profile()) {
      outside -= r.seconds;
      auto& [sum, calls] =
          sums.try_emplace({r.kernel, r.shape.rows, r.shape.cols, r.shape.batch}, r, 0).first->second;
      if (++calls == 1) continue;
      sum.seconds += r.seconds;
      sum.wait_seconds += r.wait_seconds;
      sum.decode_seconds += r.decode_seconds;
    }
    json routes = json::array();
    for (const auto& [key, sum] : sums) {
      const auto& [r, calls] = sum;
      routes.push_back({{"op", name(r.op)},
                        {"type", r.type},
                        {"rows", r.shape.rows},
                        {"cols", r.shape.cols},
                        {"batch", r.shape.batch},
                        {"kernel", r.kernel},
                        {"reason", r.reason},
                        {"calls", calls},
                        {"seconds", r.seconds},
                        {"wait_seconds", r.wait_seconds},
                        {"decode_seconds", r.decode_seconds}});
    }
    routes.push_back({{"op", "work outside the kernels"}, {"kernel", ""}, {"seconds", outside}});
    return {{"routes", routes}};
  }

  json limits() {
    const std::optional<engine::Limits> limits =
        job_ && job_->bytes > 0 ? backend_->measure_limits(static_cast<size_t>(job_->footprint))
                                : std::nullopt;
    if (!limits) throw Unsupported("no limit is known for this cell");
    return {{"compute",
             job_->int_flops / limits->int_rate + (job_->flops - job_->int_flops) / limits->float_rate},
            {"bandwidth", job_->bytes / limits->read_rate}};
  }

  std::string subject_axis_;
  std::function<JobMaker(engine::Backend&)> attach_;
  json attached_;
  std::unique_ptr<engine::Backend> backend_;
  JobMaker make_job_;
  std::unique_ptr<Job> job_;
};

}  // namespace

int serve(const std::string& subject_axis, const std::function<JobMaker(engine::Backend&)>& attach) {
  // Replies get a descriptor of their own, so that a stray print in the code under test cannot corrupt them.
  std::FILE* replies = fdopen(dup(STDOUT_FILENO), "w");
  if (replies == nullptr || dup2(STDERR_FILENO, STDOUT_FILENO) < 0) return 2;
  Server server(subject_axis, attach);
  for (std::string line; std::getline(std::cin, line);) {
    json reply;
    try {
      reply = server.answer(json::parse(line));
    } catch (const Unsupported& reason) {
      reply = {{"unsupported", reason.what()}};
    } catch (const std::exception& error) {
      reply = {{"error", error.what()}};
    }
    fmt::print(replies, "{}\n", reply.dump(-1, ' ', false, json::error_handler_t::replace));
    if (std::fflush(replies) != 0) return 2;
  }
  return 0;
}

}  // namespace inferlab::worker
