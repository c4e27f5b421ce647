#include "kernels/dispatch/route.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <stdexcept>

namespace inferlab::kernels {
namespace {

bool answers(const Kernel& kernel, const Request& request) {
  const bool forced = !request.family.empty();
  if (kernel.library != request.library || (forced && kernel.family != request.family)) return false;
  return request.activations ? kernel.activations == *request.activations : forced || !kernel.on_request;
}

std::optional<Reason> objection(const Kernel& kernel, const Shape& shape, const Features& features) {
  if (!features.host_has(kernel.isa)) return Reason::host_lacks_isa;
  if (features.capped(kernel.isa)) return Reason::isa_capped;
  if (shape.batch < kernel.min_batch) return Reason::batch_below_minimum;
  if (shape.batch > kernel.max_batch) return Reason::batch_above_maximum;
  return std::nullopt;
}

}  // namespace

Route choose_route(Op op, std::string_view type, const Shape& shape, const Features& features,
                   const Request& request, std::span<const Kernel> kernels) {
  Route route{nullptr, Reason::first_choice, nullptr};
  for (const Kernel& kernel : std::ranges::equal_range(kernels, std::pair(op, type), {}, &Kernel::task)) {
    if (op == Op::matmul && !answers(kernel, request)) continue;
    if (op == Op::matmul && !request.family.empty()) return {&kernel, Reason::forced, nullptr};
    const std::optional<Reason> reason = objection(kernel, shape, features);
    if (!reason) return {&kernel, route.reason, route.passed_over};
    route = {nullptr, *reason, &kernel};
  }
  throw std::invalid_argument(
      fmt::format("no {} kernel for {} with a batch of {}", name(op), type, shape.batch));
}

std::string explain(const Route& route) {
  const Kernel* other = route.passed_over;
  switch (route.reason) {
    case Reason::host_lacks_isa:
      return fmt::format("this host lacks {}", name(other->isa));
    case Reason::isa_capped:
      return fmt::format("the ISA is capped below {}", name(other->isa));
    case Reason::batch_below_minimum:
      return fmt::format("batch below the minimum of {} for {}", other->min_batch, name(*other));
    case Reason::batch_above_maximum:
      return fmt::format("batch above the maximum of {} for {}", other->max_batch, name(*other));
    case Reason::forced:
      return "this route was asked for";
    case Reason::first_choice:
      break;
  }
  return "first choice in this build";
}

}  // namespace inferlab::kernels
