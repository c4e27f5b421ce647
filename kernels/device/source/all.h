// The kernels, for a compiler that has read its prelude, arguments.h and storage.h. A prelude gives:
//
//   DEVICE, GLOBAL, SHARED, UNROLL    an inlined function, two address spaces, and a loop to unroll
//   Item                              its `group`, its `index` in that, and the group's `shared` floats
//   meet(item)                        a barrier for the group, and for the memory that it has written
//   team_total(item, x, largest)      the sum or the maximum over a team
//   from_half, to_half, bits_to_float, float_to_bits, and exp, log and the like
//   dot_bytes(a, b, sum)              adds the products of four signed bytes
//   look_up(low, high, indices)       four entries of a table of 16 bytes
//
// It defines EMULATE_BYTES in place of the last two.
// clang-format off
#include "kernels/device/source/common.h"
#ifdef EMULATE_BYTES
#include "kernels/device/source/emulated.h"
#endif
#include "kernels/device/source/decode.h"
#include "kernels/device/source/matvec.h"
#include "kernels/device/source/gemm.h"
#include "kernels/device/source/attention.h"
#include "kernels/device/source/rowwise.h"
#include "kernels/device/source/experts.h"
#include "kernels/device/source/probes.h"
// clang-format on

#ifdef __cplusplus
template <Function Name, class Arguments>
DEVICE void run(Item item, Storage storage, Arguments arguments) {
#define X(name, Args, formats, shared) \
  if constexpr (Name == Function::name) name(item, storage, arguments);
  EACH_DEVICE_KERNEL(X)
#undef X
}
#endif
