#pragma once

#include <algorithm>
#include <array>
#include <span>

namespace inferlab::engine {

// The largest of some values, none of them a NaN. Compilers vectorise these lanes, but not one running
// maximum.
template <class T>
T peak(std::span<const T> values) {
  std::array<T, 32> lanes{};
  lanes.fill(values.front());
  for (; values.size() >= lanes.size(); values = values.subspan(lanes.size())) {
    for (size_t i = 0; i < lanes.size(); ++i) lanes[i] = std::max(lanes[i], values[i]);
  }
  for (const T value : values) lanes[0] = std::max(lanes[0], value);
  return std::ranges::max(lanes);
}

// The index of the first of the largest.
template <class T>
size_t likeliest(std::span<const T> values) {
  return std::ranges::find(values, peak(values)) - values.begin();
}

}  // namespace inferlab::engine
