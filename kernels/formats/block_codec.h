// Encoding, decoding and splitting for every quantised format, from its Coding and the members of its Block:
// `d` and `codes`, and where it has them `scales`, and `dmin` or its negative `m`.
#pragma once

#include <cstring>
#include <new>
#include <string_view>

#include "kernels/formats/coding.h"
#include "kernels/formats/fit.h"
#include "kernels/formats/packed.h"

namespace inferlab::kernels {

template <class F>
struct BlockCodec {  // NOLINT(bugprone-crtp-constructor-accessibility): it holds nothing
  // `importance` is null or has a weight for each value.
  static void encode(const float* x, auto& block, const float* importance = nullptr) {
    const Levels* table = nullptr;
    if constexpr (requires { F::kLevels; }) table = &kLevelsOf<F>;
    Fields<F::kValues, decltype(block.d)> fields{};
    fit({F::kCoding, table, {x, F::kValues}, importance}, fields.codes.data(), fields.scales.data(), fields.d,
        fields.dmin);
    block.d = fields.d;
    block.codes.pack(fields.codes.data());
    if constexpr (requires { block.scales; }) block.scales.pack(fields.scales.data());
    if constexpr (requires { block.dmin; }) block.dmin = fields.dmin;
    if constexpr (requires { block.m; }) block.m = negated(fields.dmin);
  }

  // The order of the operations is gguf-py's, so the bits are too.
  static void decode(const auto& block, float* x) {
    constexpr Coding kCoding = F::kCoding;
#pragma GCC unroll 16
    for (size_t first = 0; first < F::kValues; first += 16) {
      [[maybe_unused]] const size_t group = first / kCoding.group;
      float step = to_float(block.d);
      float offset = 0;
      if constexpr (requires { block.scales; }) {
        step *= static_cast<float>(block.scales.at(group) - kCoding.scale_zero);
      }
      if constexpr (requires { block.dmin; }) {
        offset =
            to_float(block.dmin) * static_cast<float>(block.scales.at(F::kValues / kCoding.group + group));
      }
      if constexpr (requires { block.m; }) offset = -to_float(block.m);
      for (size_t i = 0; i < 16; ++i) {
        int level = block.codes.at(first, i) - kCoding.zero;
        if constexpr (requires { F::kLevels; })
          level = F::kLevels[level];  // NOLINT(bugprone-signed-char-misuse)
        x[first + i] = step * static_cast<float>(level) - offset;
      }
    }
  }

  static void split(const auto& block, auto& fields) {
    fields.d = block.d;
    new (&fields.codes) auto(block.codes.unpack());  // in place: g++ would copy them eight bytes at a time
    if constexpr (requires { block.scales; }) {
      const auto scales = block.scales.unpack();
      std::memcpy(fields.scales.data(), scales.data(), sizeof scales);
    }
    if constexpr (requires { block.dmin; }) fields.dmin = block.dmin;
    if constexpr (requires { block.m; }) fields.dmin = negated(block.m);
  }

 private:
  static Half negated(Half h) { return {static_cast<uint16_t>(h.bits ^ 0x8000U)}; }
};

}  // namespace inferlab::kernels
