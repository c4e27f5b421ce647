// Turns GGUF's rows into what source/storage.h describes.
#pragma once

#include "kernels/device/launch.h"
#include "kernels/formats/format.h"

namespace inferlab::kernels::device {

size_t stored_bytes(const Format& format, size_t runs);

// Writes some rows' places in a whole matrix, which must start as zeros.
void pack_rows(const Matrix& source, size_t begin, size_t end, std::byte* stored);

}  // namespace inferlab::kernels::device
