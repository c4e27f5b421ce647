#include "kernels/device/routes.h"

namespace inferlab::kernels::device {

std::vector<Kernel> kernels_of(std::string_view driver) {
  using enum Activations;
  constexpr size_t kSmallBatch = 8;
  constexpr size_t kAny = SIZE_MAX;
  std::vector<Kernel> all;
  for (const Format& format : formats()) {
    const auto put = [&](std::string_view family, size_t least, size_t most, Activations activations,
                         bool usual) {
      all.push_back({family, format.name, Isa::scalar, Matmul{}, least, most, activations, !usual, driver});
    };
    const bool is_f32 = format.name == "f32";  // and so is never rounded to f16 unasked
    put(kMmvq, 1, kSmallBatch, int8, format.quantised());
    put(kDmmv, 1, kSmallBatch, f32, !format.quantised());
    put(kDequantGemm, 1, kAny, is_f32 ? f32 : f16, true);
    put(kDequantGemm, 1, kAny, is_f32 ? f16 : f32, false);
    put(kMmvq, 1, kAny, int8, false);
  }
  for (const std::string_view type : kKvTypes) {
    all.push_back(
        {.family = "attention", .type = type, .isa = Isa::scalar, .entry = Attention{}, .library = driver});
  }
  for (const Entry& entry : std::initializer_list<Entry>{RmsNorm{}, LayerNorm{}, Rope{}, Softmax{},
                                                         LogSumExp{}, SoftCap{}, Add{}}) {
    all.push_back({.family = kOpNames.at(entry.index()),
                   .type = "f32",
                   .isa = Isa::scalar,
                   .entry = entry,
                   .library = driver});
  }
  std::ranges::stable_sort(all, {}, &Kernel::task);
  return all;
}

}  // namespace inferlab::kernels::device
