#include "runners/kernels/runner.h"

#include <algorithm>

#include "results-schema/error.h"
#include "runners/choices.h"
#include "runners/engine/runner.h"
#include "runners/protocol/names.h"

namespace inferlab::lab {
namespace {

struct Operation {
  size_t sizes;
  std::string_view pattern;
  std::string_view type;  // empty: the cell must say
};

const std::map<std::string, Operation>& operations() {
  static const std::map<std::string, Operation> all{
      {"matmul", {2, "matmul-ROWSxCOLUMNS", ""}},
      {"attention", {3, "attention-HEADSxKV_HEADSxHEAD_SIZE, with HEADS a multiple of KV_HEADS", "f16"}},
      {"rope", {2, "rope-HEADSxHEAD_SIZE, with an even HEAD_SIZE", "f32"}},
      {"rms_norm", {1, "rms_norm-WIDTH", "f32"}},
      {"softmax", {1, "softmax-WIDTH", "f32"}}};
  return all;
}

KernelName parse_kernel(const std::string& value) {
  const std::string op = value.substr(0, value.find('-'));
  check_choice("kernel", op, keys(operations()));
  const std::optional<KernelName> kernel = KernelName::parse(value);
  if (!kernel || kernel->sizes.size() != operations().at(op).sizes ||
      (op == "attention" && kernel->sizes[0] % kernel->sizes[1] != 0) ||
      (op == "rope" && kernel->sizes[1] % 2 != 0)) {
    throw Error("write the kernel \"{}\" as {}; sizes go from 1 to {}", value, operations().at(op).pattern,
                KernelName::kLargest);
  }
  return *kernel;
}

std::string spell(const std::string& axis, const std::string& value, RunnerContext& context) {
  if (axis == "test") return spell_test(value, {"n"});
  if (axis == "activations" || axis == "kv" || axis == "route") return spell_setting(axis, value, context);
  std::string lower = lower_case(value);
  if (axis == "kernel") parse_kernel(lower);
  if (axis == "type") check_choice("type for a kernel", lower, keys(context.generator.names().formats));
  return lower;
}

// The types mean nothing to most kernels, nor the depth. Cells that differ only in those become one.
// Attention's type is that of its cache, which either axis may give.
void complete(Cell& cell, RunnerContext& context) {
  const std::string op = parse_kernel(cell["kernel"]).op;
  if (op != "matmul") {
    const std::string kv = cell.axes().contains("kv") ? cell["kv"] : cell["type"];
    const bool chosen = op == "attention" && std::ranges::count(context.generator.names().kv_types, kv) > 0;
    cell.set("type", chosen ? kv : std::string(operations().at(op).type));
    cell.set("activations", "");
    cell.set("route", "");
  }
  cell.set("kv", "");
  if (!cell.axes().contains("type")) throw Error("{} needs a type", cell["kernel"]);
  if (op != "attention") cell.set("test", cell["test"].substr(0, cell["test"].find('@')));
}

Input input(const Cell& cell, RunnerContext& context) {
  const KernelName kernel = parse_kernel(cell["kernel"]);
  // A width that the type cannot hold gets no file, and the worker calls the cell unsupported.
  if (kernel.op != "matmul" || kernel.sizes[1] % context.generator.names().formats.at(cell["type"]) != 0) {
    return {};
  }
  return context.generator.synthesize(fmt::format("{}x{}", kernel.sizes[0], kernel.sizes[1]), cell["type"]);
}

}  // namespace

Runner kernels_runner() {
  return {"kernels", "kernel", spell, complete, input, {"activations", "kv", "route"}};
}

}  // namespace inferlab::lab
