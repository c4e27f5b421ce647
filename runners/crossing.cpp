#include "runners/crossing.h"

#include <algorithm>
#include <utility>

namespace inferlab::lab {
namespace {

class Crossing final : public Worker {
 public:
  Crossing(std::unique_ptr<Worker> inner, bool is_engine, bool whole_passes)
      : inner_(std::move(inner)), is_engine_(is_engine), whole_passes_(whole_passes) {}

  Listing list() override { return inner_->list(); }

  Prepared prepare(const Cell& cell, const Input& input) override {
    Prepared prepared = inner_->prepare(own(cell), input);
    Workload& workload = prepared.workload;
    const bool merged = whole_passes_ || std::ranges::max(workload.kinds) != std::ranges::min(workload.kinds);
    parts_ = merged ? workload.kinds.size() : 1;
    if (merged) workload.kinds = {0};
    workload.version = 0;
    workload.flops = workload.bytes = 0;
    return prepared;
  }

  std::optional<Slice> slice(size_t index, Seconds turn) override {
    if (parts_ == 1) return inner_->slice(index, turn);
    for (Seconds used{}; used < turn;) {
      const std::optional<Slice> part = inner_->slice(next_, turn - used);
      if (!part) break;
      used += Seconds(part->seconds);
      sum_.seconds += part->seconds;
      sum_.untimed += part->untimed;
      next_ = (next_ + 1) % parts_;
      if (next_ == 0) return std::exchange(sum_, {0});
    }
    return std::nullopt;
  }

  std::optional<Output> output(const Cell& cell, const Input& input,
                               const std::filesystem::path& file) override {
    return inner_->output(own(cell), input, file);
  }
  Usage usage() override { return inner_->usage(); }

 private:
  [[nodiscard]] Cell own(Cell cell) const {
    cell.set(kAgainst, "");
    return is_engine_ ? for_the_engine(cell) : cell;
  }

  std::unique_ptr<Worker> inner_;
  bool is_engine_;
  bool whole_passes_;
  size_t parts_ = 1;
  size_t next_ = 0;
  Slice sum_{0};
};

}  // namespace

Cell for_the_engine(const Cell& cell) {
  Cell ours;
  for (const char* axis : {"model", "type", "isa", "backend", "threads", "test"}) ours.set(axis, cell[axis]);
  // The engine has one type for both. It refuses this spelling of two.
  const std::string keys = cell["type_k"].empty() ? "f16" : cell["type_k"];
  const std::string values = cell["type_v"].empty() ? "f16" : cell["type_v"];
  ours.set("kv", keys == values ? keys : keys + "+" + values);
  return ours;
}

std::unique_ptr<Worker> crossing(std::unique_ptr<Worker> worker, bool is_engine, bool whole_passes) {
  return std::make_unique<Crossing>(std::move(worker), is_engine, whole_passes);
}

}  // namespace inferlab::lab
