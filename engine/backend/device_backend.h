#pragma once

#include "engine/backend/backend.h"

namespace inferlab::engine {

// `driver` is one of kernels::device::open_driver's, and must outlive the result.
std::unique_ptr<Backend> make_device_backend(std::string_view driver, const BackendOptions& options);

}  // namespace inferlab::engine
