// The one place where a kernel is chosen.
#pragma once

#include <span>
#include <string>

#include "kernels/dispatch/registry.h"

namespace inferlab::kernels {

struct Shape {
  size_t rows;
  size_t cols;
  size_t batch;  // tokens

  bool operator==(const Shape&) const = default;
};

// Why the kernel ranked just above the chosen one was passed over.
enum class Reason : uint8_t {
  first_choice,
  host_lacks_isa,
  isa_capped,
  batch_below_minimum,
  batch_above_maximum,
  forced
};

struct Route {
  const Kernel* kernel;
  Reason reason;
  const Kernel* passed_over;  // null for the first choice

  template <class Operation>
  [[nodiscard]] const Operation& as() const {
    return std::get<Operation>(kernel->entry);
  }
};

// What a caller asks of matrix products.
struct Request {
  std::optional<Activations> activations{};  // none: the first choice for the format
  std::string_view library{};                // empty: our own kernels
  std::string_view family{};                 // taken whatever the batch. Empty: any.
};

// Pure, and free of allocation. Throws std::invalid_argument when no kernel can serve the call.
Route choose_route(Op op, std::string_view type, const Shape& shape, const Features& features,
                   const Request& request = {}, std::span<const Kernel> kernels = registry());

// The reason in words, for example "batch above the maximum of 4 for gemv.q4_k.avx2".
std::string explain(const Route& route);

}  // namespace inferlab::kernels
