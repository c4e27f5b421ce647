// Asks for the bytes that a stream will reach a little later. Hardware prefetchers alone leave read bandwidth
// unused when there is arithmetic between the loads.
#pragma once

#include "kernels/dispatch/kernel.h"

namespace inferlab::kernels::cpu {

inline constexpr size_t kCacheLine = 64;
// Bytes that hide the latency of memory. Half as many lose up to a fifth, on a busy Zen 5 host.
inline constexpr size_t kLookahead = 8192;

template <size_t Bytes>
void prefetch(const void* p) {
  for (size_t i = 0; i < Bytes; i += kCacheLine) __builtin_prefetch(static_cast<const char*>(p) + i);
}

// For short rows that lie too far apart for the hardware to foresee.
inline void prefetch_rows(const Rows& rows) {
  for (size_t t = 0; t < rows.count; ++t) {
    for (size_t i = 0; i < rows.width; i += kCacheLine / sizeof(float)) __builtin_prefetch(rows[t] + i);
  }
}

// For a loop that reads the stream once.
template <size_t Bytes>
void prefetch_ahead(const void* p) {
  prefetch<Bytes>(static_cast<const char*>(p) + kLookahead);
}

// A product's inner loop tells one of these how many bytes of weights and of activations a step uses, at each
// of the step's Parts.
struct Step {
  size_t weight_bytes;
  size_t activation_bytes;
  size_t parts;
};

// A few tokens wait for their weights. Where they go over each panel several times, every pass asks for a
// share of the next panel, so memory is busy during all of them.
struct WeightsAhead {
  const char* stream;
  size_t pace;  // bytes to ask for while a cache line's worth is used

  // A few lines at a time: 17 in a row lose 6% of the bandwidth on Zen 5.
  template <Step S, size_t Part>
  void reach() {
    constexpr size_t kLines = ceil_div(S.weight_bytes, kCacheLine);
    for (size_t line = kLines * Part / S.parts; line < kLines * (Part + 1) / S.parts; ++line) {
      prefetch<1>(stream + line * pace);
    }
    if constexpr (Part + 1 == S.parts) stream += S.weight_bytes * pace / kCacheLine;
  }
};

// A large batch has its weights at hand, and asks for the activations of a later tile.
struct ActivationsAhead {
  const char* stream;

  template <Step S, size_t Part>
  void reach() {
    if constexpr (Part == 0) prefetch<S.activation_bytes>(std::exchange(stream, stream + S.activation_bytes));
  }
};

}  // namespace inferlab::kernels::cpu
