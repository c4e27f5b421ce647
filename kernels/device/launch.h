// The device kernels as C++ sees them: their names, arguments and formats.
#pragma once

#include <array>
#include <cstring>
#include <string_view>

#include "kernels/formats/all.h"

#ifndef DEVICE  // a prelude has its own
#define DEVICE constexpr
#endif
#define GLOBAL

namespace inferlab::kernels::device {

using uchar = uint8_t;
using ushort = uint16_t;
using uint = uint32_t;
using ulong = uint64_t;

#include "kernels/device/source/arguments.h"
#include "kernels/device/source/storage.h"

template <class F>
constexpr Storage storage_of() {
  Storage s{};
  s.groups = s.block_runs = 1;
  if constexpr (Quantised<F>) {
    constexpr Coding kCoding = F::kCoding;
    s.bits = kCoding.bits;
    s.zero = kCoding.bits == 8 ? 0 : kCoding.zero;
    s.groups = kRun / kCoding.group;
    s.block_runs = F::kValues / kRun;
    s.mins = kCoding.mins;
    s.scale_bytes = (s.groups * (1 + s.mins) * kCoding.scale_bits + 7) / 8;
    s.scale_zero = kCoding.scale_zero;
    s.power = std::is_same_v<decltype(F::Block::d), Power>;
    if constexpr (requires { F::kLevels; }) {
      for (size_t i = 0; i < 16; ++i) {
        (i < 8 ? s.low_levels : s.high_levels) |= ulong{static_cast<uchar>(F::kLevels[i])} << i % 8 * 8;
      }
    }
  } else {
    s.kind = std::is_same_v<F, F32>    ? kFloat
             : std::is_same_v<F, F16>  ? kHalf
             : std::is_same_v<F, BF16> ? kBfloat
                                       : kSfp;
    s.bits = 8 * sizeof(typename F::Block);
  }
  return s;
}

template <class F>
inline constexpr Storage kStorage = storage_of<F>();

// The formats that a kernel is compiled for.
namespace typed_by {
using none = std::tuple<F32>;
using staged = std::tuple<F32, F16>;
using cache = KvFormats;
using weights = AllFormats;
}  // namespace typed_by

enum class Function : uint8_t {
#define X(name, Args, formats, shared) name,
  EACH_DEVICE_KERNEL(X)
#undef X
};

template <Function>
struct Signature;
#define X(name, Args, formats, shared)                    \
  template <>                                             \
  struct Signature<Function::name> {                      \
    using Arguments = Args;                               \
    static constexpr std::string_view kName = #name;      \
    static constexpr std::string_view kArguments = #Args; \
    static constexpr size_t kShared = (shared);           \
  };
EACH_DEVICE_KERNEL(X)
#undef X

// Calls visit.operator()<function, F>() for every kernel.
void each_kernel(auto visit) {
  const auto each_format = [&]<Function Name, class... F>(std::tuple<F...> /*formats*/) {
    (visit.template operator()<Name, F>(), ...);
  };
#define X(name, Args, formats, shared) each_format.template operator()<Function::name>(typed_by::formats{});
  EACH_DEVICE_KERNEL(X)
#undef X
}

// A function and the name of a format.
using KernelId = std::pair<Function, std::string_view>;

// Groups are in one dimension, and have kGroup work items each.
struct Launch {
  static constexpr size_t kMostPointers = 8;
  static constexpr size_t kMostScalars = 16;

  KernelId kernel;
  size_t groups;
  alignas(8) std::array<std::byte, 8 * kMostPointers + 4 * kMostScalars> arguments{};  // pointers come first

  bool operator==(const Launch&) const = default;
};

}  // namespace inferlab::kernels::device
