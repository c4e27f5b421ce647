// OpenCL C 1.2, which has no arithmetic on halves, no sub-groups and no dot product of bytes.
#define DEVICE static inline __attribute__((always_inline))
#define GLOBAL __global
#define SHARED __local
#define UNROLL _Pragma("unroll")
#define EMULATE_BYTES

typedef struct {
  uint group, index;
  SHARED float* shared;
  SHARED float* exchange;  // a float for each work item, and then one for each team
} Item;

DEVICE float bits_to_float(uint bits) { return as_float(bits); }
DEVICE uint float_to_bits(float x) { return as_uint(x); }
DEVICE float from_half(ushort bits) { return vload_half(0, (const half*)&bits); }
DEVICE uint to_half(float x) {
  ushort bits = 0;
  vstore_half_rte(x, 0, (half*)&bits);
  return bits;
}

DEVICE void meet(Item item) { barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE); }

DEVICE float team_total(Item item, float x, bool largest) {
  item.exchange[item.index] = x;
  meet(item);
  if (item.index % 32 == 0) {
    for (uint i = item.index + 1; i < item.index + 32; ++i) {
      x = largest ? fmax(x, item.exchange[i]) : x + item.exchange[i];
    }
    item.exchange[get_local_size(0) + item.index / 32] = x;
  }
  meet(item);
  return item.exchange[get_local_size(0) + item.index / 32];
}
