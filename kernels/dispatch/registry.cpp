#include "kernels/dispatch/registry.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/cpu/blas.h"

namespace inferlab::kernels {

// The build defines INFERLAB_EACH_ISA as "X(scalar) X(avx2) ...".
#define X(isa)                                               \
  template <>                                                \
  const std::span<const Kernel> KernelsFor<Isa::isa>::table; \
  template <>                                                \
  const Probes* const KernelsFor<Isa::isa>::probes;
INFERLAB_EACH_ISA
#undef X

std::span<const Kernel> registry() {
  static const std::vector<Kernel> all = [] {
    std::vector<Kernel> kernels;
#define X(isa) std::ranges::copy(KernelsFor<Isa::isa>::table, std::back_inserter(kernels));
    INFERLAB_EACH_ISA
#undef X
    std::ranges::copy(blas_kernels(), std::back_inserter(kernels));
    std::ranges::stable_sort(kernels, std::greater{}, &Kernel::isa);
    std::ranges::stable_sort(kernels, {}, &Kernel::task);
    return kernels;
  }();
  return all;
}

std::string name(const Kernel& kernel) {
  const std::string_view maker = kernel.library.empty() ? name(kernel.isa) : kernel.library;
  if (!kernel.on_request) return fmt::format("{}.{}.{}", kernel.family, kernel.type, maker);
  return fmt::format("{}.{}.{}.{}", kernel.family, kernel.type, name(kernel.activations), maker);
}

std::string_view name(Op op) { return kOpNames.at(static_cast<size_t>(op)); }
std::string_view name(Activations activations) {
  return kActivationNames.at(static_cast<size_t>(activations));
}

std::optional<Activations> find_activations(std::string_view name) {
  const auto* found = std::ranges::find(kActivationNames, name);
  if (found == kActivationNames.end()) return std::nullopt;
  return static_cast<Activations>(found - kActivationNames.begin());
}

bool is_built(Isa isa) { return std::ranges::count(registry(), isa, &Kernel::isa) > 0; }

Isa best_isa(const Features& features) {
  Isa best = Isa::scalar;
  for (const IsaInfo& info : isas()) {
    if (features.host_has(info.isa) && !features.capped(info.isa) && is_built(info.isa)) best = info.isa;
  }
  return best;
}

const Probes* best_probes() {
  const Isa best = best_isa(host_features());
#define X(id) \
  if (best == Isa::id) return KernelsFor<Isa::id>::probes;
  INFERLAB_EACH_ISA
#undef X
  return nullptr;
}

}  // namespace inferlab::kernels
