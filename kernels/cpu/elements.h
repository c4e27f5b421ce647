// Vectors of floats to and from the narrower types that weights, activations and caches hold.
#pragma once

#include <bit>

#include "kernels/cpu/vector.h"
#include "kernels/formats/bf16.h"
#include "kernels/formats/coding.h"
#include "kernels/formats/sfp.h"

namespace inferlab::kernels::cpu {

// body(traits, x), on each half of x where the ISA's integers are half as wide as its floats.
template <class S>
S::Int in_integer_width(typename S::Int x, auto&& body) {
  if constexpr (std::is_same_v<IntTraits<S>, S>) {
    return body(S{}, x);
  } else {
    return S::join(body(IntTraits<S>{}, S::template half<0>(x)),
                   body(IntTraits<S>{}, S::template half<1>(x)));
  }
}

// The bf16 in the low or the high half of each lane.
template <class S, size_t High>
S::Float from_bf16(typename S::Int x) {
  if constexpr (High) return typename S::Float(x & ~0xffff);
  return typename S::Float(in_integer_width<S>(x, [](auto /*traits*/, auto v) { return v << 16; }));
}

// As BF16::encode does, but the result stays a float.
template <class S>
S::Float round_to_bf16(typename S::Float x) {
  return typename S::Float(in_integer_width<S>(typename S::Int(x), [](auto /*traits*/, auto bits) {
    const auto magnitude = bits & INT32_MAX;
    const auto nan = magnitude > 0x7f800000;
    const auto rounded = (nan ? 0x7fc00000 : magnitude) + 0x7fff + (bits >> 16 & 1);
    return (rounded & ~0xffff) | (bits ^ magnitude);
  }));
}

template <class S, class Element>
S::Float load_floats(const Element* p) {
  if constexpr (std::is_same_v<Element, BF16::Block>) {
    return from_bf16<S, 0>(S::load(&p->bits));
  } else if constexpr (std::is_same_v<Element, int8_t>) {
    return S::to_float(S::load(p));
  } else if constexpr (std::is_same_v<Element, Power>) {
    // The two subnormal powers count as 0.
    const typename S::Int exponent = (S::load(reinterpret_cast<const int8_t*>(p)) & 255) - 1;
    return typename S::Float((exponent > 0 ? exponent : 0) << 23);
  } else {
    return S::load(p);
  }
}

template <class S, class Element>
void store_floats(Element* p, typename S::Float x) {
  if constexpr (std::is_same_v<Element, BF16::Block>) {
    S::store(&p->bits, typename S::Int(round_to_bf16<S>(x)) >> 16);
  } else {
    S::store(p, x);
  }
}

// The low or the high byte of each SFP magnitude as a bf16.
template <int Shift>
inline constexpr std::array<uint8_t, 128> kSfpBytes = [] {
  std::array<uint8_t, 128> table{};
  for (uint8_t code = 0; code < 128; ++code) {
    float value = 0;
    SFP::decode({code}, &value);
    table[code] = static_cast<uint8_t>(std::bit_cast<uint32_t>(value) >> Shift);
  }
  return table;
}();

// One vector of bf16 from the first or the second eight of every 16 SFP bytes.
template <class S, size_t Second>
S::Int sfp_to_bf16(typename S::Int packed) {
  return in_integer_width<S>(packed, []<class N>(N /*traits*/, auto words) {
    const auto bytes = typename N::Bytes(words);
    if constexpr (requires { &N::look_up_128; }) {
      return N::template interleave<Second>(N::look_up_128(kSfpBytes<16>, bytes),
                                            N::look_up_128(kSfpBytes<24>, bytes) | (bytes & 128));
    } else {
      // The bf16 is 0x3400 plus 32 for each code up to 64, and 16 for each beyond.
      const auto code = bytes & 127;
      const auto steps = code + N::least(code, typename N::Bytes{} + 64);
      const auto low = typename N::Bytes(typename N::Shorts(steps) << 4) & 0xf0;
      return N::template interleave<Second>(low, (code == 0 ? 0 : (steps >> 4) + 0x34) | (bytes & 128));
    }
  });
}

}  // namespace inferlab::kernels::cpu
