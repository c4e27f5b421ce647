#include "kernels/dispatch/route.h"

#include <gtest/gtest.h>

#include <set>

namespace inferlab::kernels {
namespace {

const Features kEverything{.host = 0xff, .cap = {}};

std::string routed(size_t batch, const Features& features) {
  static const std::array kernels{Kernel{"gemv", "q4_k", Isa::avx2, Matmul{}, 2, 4},
                                  Kernel{"gemm", "q4_k", Isa::avx2, Matmul{}},
                                  Kernel{"matmul", "q4_k", Isa::scalar, Matmul{}}};
  const Route route = choose_route(Op::matmul, "q4_k", {64, 256, batch}, features, kernels);
  return name(*route.kernel) + ": " + explain(route);
}

TEST(Route, NamesTheKernelAndTheReason) {
  EXPECT_EQ(routed(3, kEverything), "gemv.q4_k.avx2: first choice in this build");
  EXPECT_EQ(routed(1, kEverything), "gemm.q4_k.avx2: batch below the minimum of 2 for gemv.q4_k.avx2");
  EXPECT_EQ(routed(5, kEverything), "gemm.q4_k.avx2: batch above the maximum of 4 for gemv.q4_k.avx2");
  EXPECT_EQ(routed(3, {.host = 0xff, .cap = Isa::avx}), "matmul.q4_k.scalar: the ISA is capped below avx2");
  EXPECT_EQ(routed(3, {.host = 1, .cap = {}}), "matmul.q4_k.scalar: this host lacks avx2");
}

TEST(Route, RefusesATypeWithNoKernel) {
  EXPECT_THROW(choose_route(Op::matmul, "q9_z", {1, 1, 1}, kEverything), std::invalid_argument);
}

TEST(Registry, EveryBuiltIsaServesEveryFormatAtEveryBatch) {
  for (const IsaInfo& info : isas()) {
    if (!is_built(info.isa)) continue;
    for (const Format& format : formats()) {
      for (const size_t batch : {1, 2, 5, 7, 4096}) {
        const Route route =
            choose_route(Op::matmul, format.name, {64, 256, batch}, {.host = 0xff, .cap = info.isa});
        EXPECT_EQ(route.kernel->isa, info.isa) << format.name;
        EXPECT_TRUE(info.isa == Isa::scalar || batch > 1 || route.kernel->family == "gemv") << format.name;
      }
    }
  }
}

TEST(Registry, NamesAreUnique) {
  std::set<std::string> names;
  for (const Kernel& kernel : registry()) EXPECT_TRUE(names.insert(name(kernel)).second) << name(kernel);
}

}  // namespace
}  // namespace inferlab::kernels
