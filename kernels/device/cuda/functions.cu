// CUDA's prelude, and every kernel compiled behind it.
#include <cuda_fp16.h>

#define DEVICE __host__ __device__ constexpr
#include "kernels/device/cuda/functions.h"
#undef DEVICE

#define DEVICE __device__ __forceinline__
#define SHARED
#define UNROLL _Pragma("unroll")

namespace inferlab::kernels::device {
namespace {

struct Item {
  uint group, index;
  float* shared;
};

DEVICE float bits_to_float(uint bits) { return __uint_as_float(bits); }
DEVICE uint float_to_bits(float x) { return __float_as_uint(x); }
DEVICE float from_half(ushort bits) { return __half2float(__ushort_as_half(bits)); }
DEVICE uint to_half(float x) { return __half_as_ushort(__float2half_rn(x)); }

DEVICE void meet(Item /*item*/) { __syncthreads(); }

DEVICE float team_total(Item /*item*/, float x, bool largest) {
  UNROLL
  for (int distance = kTeam / 2; distance > 0; distance /= 2) {
    const float other = __shfl_xor_sync(0xffffffffU, x, distance);
    x = largest ? fmaxf(x, other) : x + other;
  }
  return x;
}

DEVICE int dot_bytes(uint a, uint b, int sum) {
  return __dp4a(static_cast<int>(a), static_cast<int>(b), sum);
}

// __byte_perm picks four of eight bytes, by a nibble each.
DEVICE uint look_up(ulong low, ulong high, uint indices) {
  const uint nibbles = __byte_perm(indices | indices >> 4, 0, 0x4420);
  return __byte_perm(__byte_perm(low, low >> 32, nibbles & 0x7777),
                     __byte_perm(high, high >> 32, nibbles & 0x7777), 0x3210 | (nibbles & 0x8888) >> 1);
}

#include "kernels/device/source/all.h"

// The Storage is no template argument itself: g++ 12 would give Q4_0's and SFP's kernels one name.
template <Function Name, class F>
__global__ __launch_bounds__(kGroup) void entry(const typename Signature<Name>::Arguments arguments) {
  __shared__ Four shared[Signature<Name>::kShared / 4 + 1];
  constexpr Storage kOwn = kStorage<F>;
  run<Name>({blockIdx.x, threadIdx.x, reinterpret_cast<float*>(shared)}, kOwn, arguments);
}

}  // namespace

std::map<KernelId, void*> cuda_functions() {
  std::map<KernelId, void*> functions;
  each_kernel([&]<Function Name, class F>() {
    functions[{Name, F::kName}] = reinterpret_cast<void*>(&entry<Name, F>);
  });
  return functions;
}

}  // namespace inferlab::kernels::device
