#pragma once

#include <cstdint>

namespace inferlab::engine {

using Token = int32_t;

}  // namespace inferlab::engine
