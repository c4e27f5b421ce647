#include "kernels/formats/format.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/formats/all.h"

namespace inferlab::kernels {
namespace {

// Blocks are copied because a safetensors file need not align them.
template <class F>
void encode_blocks(std::span<const float> values, std::byte* blocks, std::span<const float> importance) {
  for (size_t i = 0; i < values.size() / F::kValues; ++i) {
    typename F::Block block{};
    if constexpr (Quantised<F>) {
      F::encode(&values[i * F::kValues], block, importance.empty() ? nullptr : &importance[i * F::kValues]);
    } else {
      F::encode(&values[i * F::kValues], block);
    }
    std::memcpy(blocks + i * sizeof block, &block, sizeof block);
  }
}

template <class F>
void decode_blocks(const std::byte* blocks, std::span<float> values) {
  for (size_t i = 0; i < values.size() / F::kValues; ++i) {
    typename F::Block block{};
    std::memcpy(&block, blocks + i * sizeof block, sizeof block);
    F::decode(block, &values[i * F::kValues]);
  }
}

template <class F>
constexpr Format describe(F /*tag*/) {
  std::string_view fallback = F16::kName;
  if constexpr (requires { typename F::Fallback; }) fallback = F::Fallback::kName;
  float largest = 0;
  if constexpr (requires { F::kLargest; }) largest = F::kLargest;
  return {F::kName, F::kGgufType, F::kGgufFileType, F::kValues,      sizeof(typename F::Block),
          fallback, largest,      encode_blocks<F>, decode_blocks<F>};
}

constexpr auto kFormats = std::apply([](auto... f) { return std::array{describe(f)...}; }, AllFormats{});

template <class Key>
const Format* find_by(Key key, Key Format::* field) {
  const auto* found = std::ranges::find(kFormats, key, field);
  return found == kFormats.end() ? nullptr : found;
}

}  // namespace

float Format::scale_for(float peak) const {
  if (largest == 0 || !std::isnormal(peak)) return 1;
  // Within these bounds both the scale and its inverse are normal numbers.
  const float scale = std::ldexp(1.0F, std::clamp(std::ilogb(peak) - std::ilogb(largest), -125, 125));
  return std::abs(peak) > largest * scale ? 2 * scale : scale;
}

std::span<const Format> formats() { return kFormats; }
const Format* find_format(std::string_view name) { return find_by(name, &Format::name); }
const Format* find_format(uint32_t gguf_type) { return find_by(gguf_type, &Format::gguf_type); }

}  // namespace inferlab::kernels
