#include "runners/worker/on_backend.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "engine/error.h"
#include "runners/worker/devices.h"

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

// An attention kernel's type is that of its cache.
std::string_view kv_type(const Axes& cell) {
  const std::string name =
      value_of(cell, value_of(cell, "kernel").starts_with("attention") ? "type" : "kv", "f16");
  const auto* known = std::ranges::find(kernels::kKvTypes, name);
  if (known == kernels::kKvTypes.end()) throw Unsupported("this build has no KV cache of " + name);
  return *known;
}

std::unique_ptr<engine::Backend> backend_for(const Axes& cell) {
  engine::BackendOptions options;
  options.kv_type = kv_type(cell);
  if (const std::string name = value_of(cell, "activations"); !name.empty()) {
    options.activations = kernels::find_activations(name);
    if (!options.activations) throw Unsupported(fmt::format("this build has no {} activations", name));
  }
  if (const std::string isa = value_of(cell, "isa"); !isa.empty()) {
    const auto info = std::ranges::find(kernels::isas(), isa, &kernels::IsaInfo::name);
    if (info == kernels::isas().end()) throw Unsupported(fmt::format("this build has no {} kernels", isa));
    if (const std::string why = obstacle(*info); !why.empty()) throw Unsupported(why);
    options.isa_cap = info->isa;
  }
  const std::string route = value_of(cell, "route");
  options.route = route;
  options.threads = std::stoul(value_of(cell, "threads", "0"));
  check_threads(options.threads);
  const std::string name = value_of(cell, "backend", "cpu");
  const auto info = std::ranges::find(engine::backends(), name, &engine::BackendInfo::name);
  if (info == engine::backends().end() || info->make == nullptr) {
    const bool known = info != engine::backends().end();
    throw Unsupported(fmt::format("this build has no {} back end{}", name,
                                  known ? "; CMake did not find what it needs" : ""));
  }
  try {
    return info->make(options);
  } catch (const engine::Error& refusal) {
    throw Unsupported(refusal.what());
  }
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
      if (info.make == nullptr) continue;
      if (info.is_device) {
        const std::optional<Device> device = find_device(info);
        if (!device) continue;
        listing.devices.push_back(*device);
      }
      listing.offers["backend"].emplace_back(info.name);
    }
    return listing;
  }

  std::unique_ptr<Job> make_job(const Axes& cell, const TestName& test, const std::string& input,
                                const std::string& tokens) override {
    const std::set<std::string> known{"runner", subject_axis_, "type", "isa",   "backend", "threads",
                                      "test",   "activations", "kv",   "route", "text",    "tasks"};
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
    const std::string activations =
        value_of(cell, "backend") == "blas" ? "f32" : value_of(cell, "activations", "auto");
    return make_job_({cell.at(subject_axis_), value_of(cell, "type"), test, input, tokens, activations,
                      std::string(kv_type(cell))});
  }

  Axes settings() override { return backend_->settings(); }
  bool pausable() override { return backend_->device() == nullptr; }
  void wake() override { backend_->wake(); }
  double seconds_for(const std::function<void()>& slice) override { return backend_->seconds_for(slice); }

  std::vector<Operation> profile(Job& job, size_t index) override {
    backend_->begin_profile();
    const double start = now();
    job.slice(index);
    backend_->synchronize();
    double outside = now() - start;
    std::vector<Operation> operations;
    for (const engine::OpRecord& r : backend_->end_profile()) {
      outside -= r.seconds;
      operations.push_back({std::string(r.op), std::string(r.type), r.shape.rows, r.shape.cols, r.shape.batch,
                            r.kernel, r.reason, r.seconds, r.wait_seconds, r.decode_seconds, r.copied_bytes});
    }
    operations.push_back({"work outside the kernels", "", 0, 0, 0, "", "", outside});
    return operations;
  }

  std::optional<Limits> limits(const Job& job) override {
    const std::optional<engine::Limits> rates =
        job.bytes > 0 ? backend_->measure_limits(static_cast<size_t>(job.footprint)) : std::nullopt;
    if (!rates) return std::nullopt;
    const double f32_flops = job.flops - job.int_flops - job.bf16_flops;
    return Limits{
        job.int_flops / rates->int_rate + job.bf16_flops / rates->bf16_rate + f32_flops / rates->float_rate,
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

bool multiplies_integers(const kernels::Format& weights, std::string_view activations) {
  return activations == "auto" ? weights.quantised() : activations == "int8";
}

bool multiplies_bf16(const kernels::Format& weights, std::string_view activations) {
  return (weights.name == "bf16" || weights.name == "sfp") &&
         (activations == "auto" || activations == "bf16");
}

int serve(const std::string& subject_axis, const std::function<JobMaker(engine::Backend&)>& attach) {
  return serve([&] { return std::make_unique<OnBackend>(subject_axis, attach); });
}

}  // namespace inferlab::worker
