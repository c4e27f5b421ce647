// Scale searches that the encoders share.
#pragma once

#include <cstdint>
#include <span>

namespace inferlab::kernels {

// The value of largest magnitude, with its sign.
float extreme(std::span<const float> x);

inline float inverse_or_zero(float x) { return x > 1e-30F || x < -1e-30F ? 1 / x : 0; }

// codes[i] = round((x[i] + offset) / scale), clamped to [0, top].
void round_to_codes(std::span<const float> x, float scale, float offset, int top, uint8_t* codes);

// The scale that maps the extreme value to code 0, and the codes around `zero` that go with it.
float encode_by_extreme(std::span<const float> x, int zero, uint8_t* codes);

// The scale with the least squared error for x ~ scale * (code - zero), with codes in [0, 2 * zero).
float fit_scale(std::span<const float> x, int zero);

struct ScaleAndMin {
  float scale;
  float min;  // never negative
};

// The same for x ~ scale * code - min, with codes in [0, top].
ScaleAndMin fit_scale_and_min(std::span<const float> x, int top);

// The squared error left by rounding x to scale * code - min.
float rounding_error(std::span<const float> x, ScaleAndMin grid, int top);

}  // namespace inferlab::kernels
