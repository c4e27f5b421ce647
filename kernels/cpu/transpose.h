// From rows of 32-bit words to vectors with a row per lane.
#pragma once

#include <bit>
#include <cstring>

#include "kernels/cpu/vector.h"

namespace inferlab::kernels::cpu {

// The even or the odd lanes of a, and then those of b.
template <class S, size_t Odd>
S::Int alternate_lanes(typename S::Int a, typename S::Int b) {
  return [&]<size_t... I>(std::index_sequence<I...>) {
    return __builtin_shufflevector(a, b, (2 * I + Odd)...);
  }(std::make_index_sequence<S::kLanes>{});
}

// Lane r of vector i is word i at row(r).
template <class S, size_t Words>
std::array<typename S::Int, Words> words_in_lanes(auto&& row) {
  static_assert(std::has_single_bit(Words));
  std::array<typename S::Int, Words> x;  // filled below
  for (size_t r = 0; r < S::kLanes; ++r)
    std::memcpy(reinterpret_cast<char*>(&x) + r * Words * 4, row(r), Words * 4);
  // Each round moves the lowest bit of a word's place to the top.
  unroll<std::countr_zero(Words)>([&](auto /*round*/) {
    const std::array<typename S::Int, Words> before = x;
    unroll<Words>([&](auto i) {
      constexpr size_t kPair = 2 * i() % Words;
      x[i] = alternate_lanes<S, 2 * i() / Words>(before[kPair], before[kPair + 1]);
    });
  });
  return x;
}

}  // namespace inferlab::kernels::cpu
