// AVX-512 with VNNI and VBMI, whose byte permutes decode SFP in two look-ups.
#pragma once

#include "kernels/simd/avx512vnni.h"

namespace inferlab::kernels::simd {

struct avx512vbmi : avx512vnni {
  static constexpr Isa kIsa = Isa::avx512vbmi;
  static constexpr Serves kServes = Serves::sfp;

  // table[i % 128] for each byte i.
  static Bytes look_up_128(const std::array<uint8_t, 128>& table, Bytes indices) {
    return Bytes(
        _mm512_permutex2var_epi8(read<__m512i>(table.data()), __m512i(indices), read<__m512i>(&table[64])));
  }
};

}  // namespace inferlab::kernels::simd
