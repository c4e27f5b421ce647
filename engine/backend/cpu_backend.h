#pragma once

#include "engine/backend/backend.h"

namespace inferlab::engine {

// Shares each operation out over a thread pool. Results do not depend on the number of threads.
std::unique_ptr<Backend> make_cpu_backend(const BackendOptions& options);

// The same, with its products done by OpenBLAS.
std::unique_ptr<Backend> make_blas_backend(const BackendOptions& options);

}  // namespace inferlab::engine
