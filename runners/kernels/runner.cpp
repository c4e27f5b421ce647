#include "runners/kernels/runner.h"

#include "results-schema/error.h"
#include "runners/choices.h"
#include "runners/protocol/names.h"

namespace inferlab::lab {
namespace {

struct Operation {
  size_t sizes;
  std::string_view pattern;
  std::string_view type;  // empty: the type axis chooses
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
  std::string lower = lower_case(value);
  if (axis == "kernel") parse_kernel(lower);
  if (axis == "type") check_choice("type for a kernel", lower, keys(context.generator.names().formats));
  return lower;
}

// The type means nothing to most kernels, nor the depth. Cells that differ only in that become one.
void complete(Cell& cell, RunnerContext& /*context*/) {
  const std::string op = parse_kernel(cell["kernel"]).op;
  if (const std::string_view type = operations().at(op).type; !type.empty()) {
    cell.set("type", std::string(type));
  }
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

Runner kernels_runner() { return {"kernels", "kernel", spell, complete, input}; }

}  // namespace inferlab::lab
