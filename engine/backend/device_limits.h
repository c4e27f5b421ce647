#pragma once

#include "engine/backend/device.h"

namespace inferlab::engine {

// The three rates of arithmetic are one: that of the vendor's f16 product, or else of f32 multiply-adds.
Limits measure_device_limits(Device& device, size_t footprint);

}  // namespace inferlab::engine
