#pragma once

#include <map>

#include "kernels/device/launch.h"

namespace inferlab::kernels::device {

// What cudaLaunchKernel takes. Each has its struct of arguments as its one parameter.
std::map<KernelId, void*> cuda_functions();

}  // namespace inferlab::kernels::device
