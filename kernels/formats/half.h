// IEEE 754 binary16, as GGUF stores scales and F16 weights.
#pragma once

#include <bit>
#include <cstdint>

namespace inferlab::kernels {

struct Half {
  uint16_t bits;
};

inline float to_float(Half h) {
  const uint32_t sign = static_cast<uint32_t>(h.bits & 0x8000U) << 16;
  const uint32_t magnitude = h.bits & 0x7fffU;
  uint32_t bits = (magnitude << 13) + ((127U - 15U) << 23);
  if (magnitude >= 0x7c00U) bits |= 0x7f800000U;
  if (magnitude < 0x0400U) bits = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>(sign | bits);
}

// Rounds to nearest, ties to even.
inline Half to_half(float value) {
  const auto raw = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = raw & 0x7fffffffU;
  uint32_t bits = 0;
  if (magnitude > 0x7f800000U) {
    bits = 0x7e00U;
  } else if (magnitude >= std::bit_cast<uint32_t>(65520.0F)) {
    bits = 0x7c00U;
  } else if (magnitude < std::bit_cast<uint32_t>(0x1p-14F)) {
    // Floats in [0.5, 1) are 2^-24 apart, like subnormal halves, so the addition does the rounding.
    bits = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - std::bit_cast<uint32_t>(0.5F);
  } else {
    bits = (magnitude - ((127U - 15U) << 23) + 0xfffU + ((magnitude >> 13) & 1U)) >> 13;
  }
  return {static_cast<uint16_t>(((raw >> 16) & 0x8000U) | bits)};
}

}  // namespace inferlab::kernels
