#include "kernels/dispatch/registry.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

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
    std::ranges::stable_sort(kernels, std::greater{}, &Kernel::isa);
    return kernels;
  }();
  return all;
}

std::string name(const Kernel& kernel) {
  return fmt::format("{}.{}.{}", kernel.family, kernel.type, name(kernel.isa));
}

std::string_view name(Op op) {
  constexpr std::array<std::string_view, std::variant_size_v<Entry>> kNames{"matmul", "attention", "rms_norm",
                                                                            "rope",   "softmax",   "swiglu"};
  return kNames.at(static_cast<size_t>(op));
}

bool is_built(Isa isa) { return std::ranges::count(registry(), isa, &Kernel::isa) > 0; }

const Probes* best_probes() {
  const Probes* best = nullptr;
  for (const IsaInfo& info : isas()) {
#define X(id) \
  if (info.isa == Isa::id && info.on_this_host()) best = KernelsFor<Isa::id>::probes;
    INFERLAB_EACH_ISA
#undef X
  }
  return best;
}

}  // namespace inferlab::kernels
