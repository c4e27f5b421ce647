#include "runners/worker/on_backend.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace inferlab::worker {
namespace {

std::string value_of(const Axes& cell, const std::string& axis, const std::string& fallback = "") {
  return cell.contains(axis) ? cell.at(axis) : fallback;
}

// Empty when cells can use the ISA.
std::string obstacle(const kernels::IsaInfo& info) {
  if (!info.on_this_host()) return fmt::format("this host lacks {}", info.name);
  return kernels::is_built(info.isa) ? "" : fmt::format("this build has no {} kernels", info.name);
}

std::unique_ptr<engine::Backend> backend_for(const Axes& cell) {
  engine::BackendOptions options;
  if (const std::string isa = value_of(cell, "isa"); !isa.empty()) {
    const auto info = std::ranges::find(kernels::isas(), isa, &kernels::IsaInfo::name);
    if (info == kernels::isas().end()) throw Unsupported(fmt::format("this build has no {} kernels", isa));
    if (const std::string why = obstacle(*info); !why.empty()) throw Unsupported(why);
    options.isa_cap = info->isa;
  }
  options.threads = std::stoul(value_of(cell, "threads", "0"));
  check_threads(options.threads);
  const std::string name = value_of(cell, "backend", "cpu");
  const auto info = std::ranges::find(engine::backends(), name, &engine::BackendInfo::name);
  if (info == engine::backends().end() || info->make == nullptr) {
    throw Unsupported(fmt::format("this build has no {} back end", name));
  }
  return info->make(options);
}

class OnBackend final : public Subject {
 public:
  OnBackend(std::string subject_axis, std::function<JobMaker(engine::Backend&)> attach)
      : subject_axis_(std::move(subject_axis)), attach_(std::move(attach)) {}

  Listing list() override {
    Listing listing{INFERLAB_COMPILER, INFERLAB_FLAGS, {}, {}};
    for (const kernels::IsaInfo& info : kernels::isas()) {
      if (info.on_this_host()) listing.unused_isas.emplace_back(info.name);
      if (!obstacle(info).empty()) continue;
      listing.offers["isa"].emplace_back(info.name);
      listing.unused_isas.clear();
    }
    for (const engine::BackendInfo& info : engine::backends()) {
      if (info.make != nullptr) listing.offers["backend"].emplace_back(info.name);
    }
    return listing;
  }

  std::unique_ptr<Job> make_job(const Axes& cell, const TestName& test, const std::string& input) override {
    const std::set<std::string> known{"runner", subject_axis_, "type", "isa", "backend", "threads", "test"};
    for (const auto& [axis, value] : cell) {
      if (!known.contains(axis)) throw Unsupported("this build cannot honour the axis " + axis);
    }
    // Cells that differ only in their test share the back end and whatever is loaded on it.
    Axes shared = cell;
    shared["test"] = input;
    if (shared != attached_) {
      attached_.clear();
      make_job_ = nullptr;
      backend_.reset();
      backend_ = backend_for(cell);
      make_job_ = attach_(*backend_);
      attached_ = shared;
    }
    return make_job_({cell.at(subject_axis_), value_of(cell, "type"), test, input});
  }

  Axes settings() override { return backend_->settings(); }
  bool pausable() override { return true; }
  void wake() override { backend_->wake(); }
  void synchronize() override { backend_->synchronize(); }

  std::vector<Operation> profile(Job& job, size_t index) override {
    backend_->begin_profile();
    const double start = now();
    job.slice(index);
    backend_->synchronize();
    double outside = now() - start;
    std::vector<Operation> operations;
    for (const engine::OpRecord& r : backend_->end_profile()) {
      outside -= r.seconds;
      operations.push_back({std::string(name(r.op)), std::string(r.type), r.shape.rows, r.shape.cols,
                            r.shape.batch, r.kernel, r.reason, r.seconds, r.wait_seconds, r.decode_seconds});
    }
    operations.push_back({"work outside the kernels", "", 0, 0, 0, "", "", outside});
    return operations;
  }

  std::optional<Limits> limits(const Job& job) override {
    const std::optional<engine::Limits> rates =
        job.bytes > 0 ? backend_->measure_limits(static_cast<size_t>(job.footprint)) : std::nullopt;
    if (!rates) return std::nullopt;
    return Limits{job.int_flops / rates->int_rate + (job.flops - job.int_flops) / rates->float_rate,
                  job.bytes / rates->read_rate};
  }

 private:
  std::string subject_axis_;
  std::function<JobMaker(engine::Backend&)> attach_;
  Axes attached_;
  std::unique_ptr<engine::Backend> backend_;
  JobMaker make_job_;
};

}  // namespace

int serve(const std::string& subject_axis, const std::function<JobMaker(engine::Backend&)>& attach) {
  return serve([&] { return std::make_unique<OnBackend>(subject_axis, attach); });
}

}  // namespace inferlab::worker
