#include "kernels/dispatch/route.h"

#include <gtest/gtest.h>

#include <set>

namespace inferlab::kernels {
namespace {

const Features kEverything{.host = 0xffff, .cap = {}};

std::string routed(size_t batch, const Features& features) {
  static const std::array kernels{Kernel{"gemv", "q4_k", Isa::avx2, Matmul{}, 2, 4},
                                  Kernel{"gemm", "q4_k", Isa::avx2, Matmul{}},
                                  Kernel{"matmul", "q4_k", Isa::scalar, Matmul{}}};
  const Route route = choose_route(Op::matmul, "q4_k", {64, 256, batch}, features, {}, kernels);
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

TEST(Route, TakesOnlyTheActivationsAndLibraryAskedFor) {
  const auto named = [](std::string_view type, const Request& request) {
    return name(*choose_route(Op::matmul, type, {1, 256, 1}, host_features(Isa::scalar), request).kernel);
  };
  EXPECT_EQ(named("q4_k", {}), "matmul.q4_k.scalar");
  EXPECT_EQ(named("sfp", {Activations::int8}), "matmul.sfp.int8.scalar");
  EXPECT_THROW(named("sfp", {{}, "no such library"}), std::invalid_argument);
}

TEST(Registry, NoVectorIsaTakesAScalarRoute) {
  for (const IsaInfo& info : isas()) {
    if (!is_built(info.isa) || info.isa == Isa::scalar) continue;
    const Features features{.host = kEverything.host, .cap = info.isa};
    for (const Kernel& scalar : registry()) {
      if (scalar.isa != Isa::scalar || !scalar.library.empty()) continue;
      for (const size_t batch : {1, 2, 5, 7, 4096}) {
        for (const Request& request : {Request{}, Request{scalar.activations}}) {
          const Kernel& kernel =
              *choose_route(scalar.op(), scalar.type, {64, 256, batch}, features, request).kernel;
          EXPECT_NE(kernel.isa, Isa::scalar) << name(scalar) << " under " << info.name;
          EXPECT_TRUE(kernel.op() != Op::matmul || kernel.on_request || batch > 1 || kernel.family == "gemv")
              << name(kernel);
        }
      }
    }
  }
}

// Or a model would be in memory twice.
TEST(Registry, AllBatchSizesShareOneLayout) {
  for (const IsaInfo& info : isas()) {
    const Features features{.host = kEverything.host, .cap = info.isa};
    for (const Format& format : formats()) {
      for (const Request& request :
           {Request{}, {Activations::f32}, {Activations::bf16}, {Activations::int8}}) {
        const auto layout = [&](size_t batch) {
          return choose_route(Op::matmul, format.name, {64, 256, batch}, features, request)
              .as<Matmul>()
              .layout;
        };
        EXPECT_EQ(layout(1), layout(512)) << format.name << " under " << info.name;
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
