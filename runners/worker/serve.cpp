#include "runners/worker/serve.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include <chrono>
#include <fstream>
#include <iostream>
#include <span>

#include "engine/backend/cores.h"
#include "kernels/device/driver.h"

namespace inferlab::worker {
namespace {

using nlohmann::json;

class Server {
 public:
  explicit Server(std::unique_ptr<Subject> subject) : subject_(std::move(subject)) {}

  json answer(const json& request) {
    const std::string op = request.at("op");
    if (op == "list") return list();
    if (op == "prepare") return prepare(request);
    if (op == "output") return output(request);
    if (op == "quality") return quality(request);
    if (op == "limits") return limits();
    if (op == "slice") return slice(request.at("index"));
    if (op == "profile") return profile(request.at("index"));
    throw Unsupported("this worker does not know the request " + op);
  }

 private:
  json list() {
    const Subject::Listing listing = subject_->list();
    json devices = json::array();
    for (const Subject::Device& d : listing.devices) {
      devices.push_back({{"backend", d.backend},
                         {"name", d.name},
                         {"driver", d.driver},
                         {"is_cpu", d.is_cpu},
                         {"bytes", d.bytes},
                         {"link", d.link}});
    }
    return {{"protocol", kProtocolVersion}, {"compiler", listing.compiler},       {"flags", listing.flags},
            {"offers", listing.offers},     {"unused_isas", listing.unused_isas}, {"devices", devices}};
  }

  std::unique_ptr<Job> make_job(const json& request) {
    job_.reset();
    const Axes cell = request.at("cell");
    const std::optional<TestName> test = TestName::parse(cell.at("test"));
    if (!test) throw Unsupported(fmt::format("this build does not know the test \"{}\"", cell.at("test")));
    return subject_->make_job(cell, *test, request.value("input", ""), request.value("tokens", ""));
  }

  json output(const json& request) {
    const Output output = make_job(request)->output();
    const std::string path = request.at("file");
    std::ofstream file(path, std::ios::binary);
    file.write(reinterpret_cast<const char*>(output.values.data()),
               std::ssize(std::as_bytes(std::span(output.values))));
    if (!file.flush()) throw std::runtime_error("cannot write " + path);
    return {{"logits_per_row", output.logits_per_row}, {"routed", output.routed}};
  }

  json quality(const json& request) {
    const Scores s = make_job(request)->quality(request.at("file"), request.at("reference"));
    return {{"tokens", s.tokens},
            {"perplexity", s.perplexity},
            {"perplexity_error", s.perplexity_error},
            {"kl_divergence", s.divergence},
            {"flips", s.flips}};
  }

  json prepare(const json& request) {
    const double start = now();
    job_ = make_job(request);
    const double loaded = now();
    job_->warm_up();
    subject_->wake();
    return {{"workload",
             {{"version", job_->version},
              {"work", job_->work},
              {"unit", job_->unit},
              {"floor", job_->floor},
              {"flops", job_->flops},
              {"bytes", job_->bytes},
              {"kinds", job_->kinds}}},
            {"settings", subject_->settings()},
            {"phases", {{"load", loaded - start}, {"warm-up", now() - loaded}}},
            {"pausable", subject_->pausable()}};
  }

  void approach(size_t index) {
    if (!job_ || index >= job_->kinds.size()) {
      throw std::runtime_error("there is no such slice; prepare a cell first");
    }
    job_->before_slice(index);
    subject_->wake();
  }

  json slice(size_t index) {
    approach(index);
    const size_t allocated = allocations();
    const double start = now();
    const double seconds = subject_->seconds_for([&] { job_->slice(index); });
    const size_t made = allocations() - allocated;
    return {{"start", start}, {"seconds", seconds}, {"allocations", made}};
  }

  json profile(size_t index) {
    approach(index);
    std::map<std::tuple<std::string, std::string, std::string, size_t, size_t, size_t>,
             std::pair<Operation, size_t>>
        sums;
    for (const Operation& r : subject_->profile(*job_, index)) {
      auto& [sum, calls] =
          sums.try_emplace({r.op, r.type, r.kernel, r.rows, r.cols, r.batch}, r, 0).first->second;
      if (++calls == 1) continue;
      sum.seconds += r.seconds;
      sum.wait_seconds += r.wait_seconds;
      sum.decode_seconds += r.decode_seconds;
      sum.copied_bytes += r.copied_bytes;
    }
    json routes = json::array();
    for (const auto& [key, sum] : sums) {
      const auto& [r, calls] = sum;
      routes.push_back({{"op", r.op},
                        {"type", r.type},
                        {"rows", r.rows},
                        {"cols", r.cols},
                        {"batch", r.batch},
                        {"kernel", r.kernel},
                        {"reason", r.reason},
                        {"calls", calls},
                        {"seconds", r.seconds},
                        {"wait_seconds", r.wait_seconds},
                        {"decode_seconds", r.decode_seconds},
                        {"copied_bytes", r.copied_bytes}});
    }
    return {{"routes", routes}};
  }

  json limits() {
    const std::optional<Subject::Limits> limits = job_ ? subject_->limits(*job_) : std::nullopt;
    if (!limits) throw Unsupported("no limit is known for this cell");
    return {{"compute", limits->compute}, {"bandwidth", limits->bandwidth}};
  }

  std::unique_ptr<Subject> subject_;
  std::unique_ptr<Job> job_;
};

}  // namespace

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

double Subject::seconds_for(const std::function<void()>& slice) {
  const double start = now();
  slice();
  return now() - start;
}

void check_threads(size_t threads) {
  if (const size_t cpus = engine::usable_cores().cpus.size(); threads > cpus) {
    throw Unsupported(fmt::format("this host has {} CPUs for {} threads", cpus, threads));
  }
}

int serve(const std::function<std::unique_ptr<Subject>()>& make_subject) {
  // Replies get a descriptor of their own, so that a stray print in the code under test cannot corrupt them.
  std::FILE* replies = fdopen(dup(STDOUT_FILENO), "w");
  if (replies == nullptr || dup2(STDERR_FILENO, STDOUT_FILENO) < 0) return 2;
  Server server(make_subject());
  for (std::string line; std::getline(std::cin, line);) {
    json reply;
    try {
      reply = server.answer(json::parse(line));
    } catch (const Unsupported& reason) {
      reply = {{"unsupported", reason.what()}};
    } catch (const kernels::device::OutOfMemory& error) {
      reply = {{"error", error.what()}, {"out_of_memory", true}};
    } catch (const std::exception& error) {
      reply = {{"error", error.what()}};
    }
    fmt::print(replies, "{}\n", reply.dump(-1, ' ', false, json::error_handler_t::replace));
    if (std::fflush(replies) != 0) return 2;
  }
  return 0;
}

}  // namespace inferlab::worker
