#include "kernels/device/pack.h"

#include "kernels/dispatch/kernel.h"

namespace inferlab::kernels::device {
namespace {

// Width bits of a run's codes, from bit Place up.
template <int Width, int Place>
void pack_plane(const uint8_t* codes, std::byte* out) {
  if constexpr (Width > 0) {
    std::array<uint32_t, 8> fours{};
    std::memcpy(fours.data(), codes, kRun);
    std::array<uint32_t, Width> words{};
    for (int i = 0; i < 8; ++i) {
      words[i % Width] |= (fours[i] >> Place & ((1U << Width) - 1) * 0x01010101U) << i / Width * Width;
    }
    for (uint32_t& word : words) word ^= Width == 8 ? 0x80808080U : 0;
    std::memcpy(out, words.data(), sizeof words);
  }
}

template <Quantised F>
void pack_block(const std::byte* source, size_t index, size_t all_runs, std::byte* stored) {
  constexpr Storage kS = kStorage<F>;
  static_assert(kS.scale_bytes <= 2 && field_bits(kS) >= F::kCoding.scale_bits && (kS.zero == 0 || !kS.mins));
  typename F::Block block{};
  std::memcpy(&block, source, sizeof block);
  Fields<F::kValues, decltype(block.d)> fields{};
  F::split(block, fields);
  const std::array factors{fields.d, fields.dmin};
  std::memcpy(stored + factors_start(kS, all_runs) + index * factor_bytes(kS), factors.data(),
              factor_bytes(kS));
  for (size_t i = 0; i < kS.block_runs; ++i) {
    const size_t run = index * kS.block_runs + i;
    pack_plane<low_bits(kS), 0>(&fields.codes[kRun * i], stored + high_start(kS, run));
    pack_plane<high_bits(kS), low_bits(kS)>(&fields.codes[kRun * i],
                                            stored + high_start(kS, all_runs) + run * 4 * high_bits(kS));
    uint32_t scales = 0;
    for (int field = 0; kS.scale_bytes > 0 && field < kS.groups * (1 + kS.mins); ++field) {
      const size_t at = (field / kS.groups * kS.block_runs + i) * kS.groups + field % kS.groups;
      scales |= fields.scales[at] << field * field_bits(kS);
    }
    std::memcpy(stored + scales_start(kS, all_runs) + run * kS.scale_bytes, &scales, kS.scale_bytes);
  }
}

void with_format(const Format& format, auto visit) {
  std::apply([&]<class... F>(F... tags) { ((F::kName == format.name ? visit(tags) : void()), ...); },
             AllFormats{});
}

}  // namespace

size_t stored_bytes(const Format& format, size_t runs) {
  Storage s{};
  with_format(format, [&]<class F>(F /*tag*/) { s = kStorage<F>; });
  return factors_start(s, runs) + runs / s.block_runs * factor_bytes(s);
}

void pack_rows(const Matrix& source, size_t begin, size_t end, std::byte* stored) {
  const size_t row_runs = ceil_div(source.cols, kRun);
  with_format(*source.format, [&]<class F>(F /*tag*/) {
    if constexpr (Quantised<F>) {
      for (size_t b = begin * source.cols / F::kValues; b < end * source.cols / F::kValues; ++b) {
        pack_block<F>(source.data + b * sizeof(typename F::Block), b, source.rows * row_runs, stored);
      }
    } else {
      for (size_t r = begin; r < end; ++r) {
        std::memcpy(stored + high_start(kStorage<F>, r * row_runs), source.row(r), source.row_bytes());
      }
    }
  });
}

}  // namespace inferlab::kernels::device
