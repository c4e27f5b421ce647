// How a matrix lies on a device. Rows are filled up to whole runs of 32 values, and are four arrays:
//
//   1. the values or, of a quantised format, the low 8, 4 or 2 bits of the codes;
//   2. the codes' other bits;
//   3. a run's integer scales and then its minimums, in fields of one width;
//   4. a block's d and dmin.
//
// Codes of w bits take w words a run. Byte j of word i % w has code 4i + j, from bit i / w * w up. So one
// shift and one mask give four codes, and neighbouring work items load neighbouring 16 bytes.
// NOLINTBEGIN(modernize-*,performance-enum-size): C has none of that

enum { kCodes, kFloat, kHalf, kBfloat, kSfp };

// A format, as formats/coding.h describes it. It is a constant in every kernel, so what depends on it folds
// away. Eight-bit codes are stored less their zero.
typedef struct {
  int kind, bits, zero, groups /* in a run */, block_runs, scale_bytes /* of a run */, scale_zero, mins,
      power;
  ulong low_levels, high_levels;  // a table of 16 signed bytes, or zeros
} Storage;

DEVICE int low_bits(Storage s) { return s.bits >= 8 ? s.bits : s.bits >= 4 ? 4 : 2; }
DEVICE int high_bits(Storage s) { return s.bits - low_bits(s); }
DEVICE int field_bits(Storage s) { return 8 * s.scale_bytes / (s.groups * (1 + s.mins)); }
DEVICE int factor_bytes(Storage s) { return s.kind != kCodes ? 0 : s.power ? 1 : 2 + 2 * s.mins; }

// Where the arrays begin, in a matrix of so many runs.
DEVICE size_t high_start(Storage s, size_t runs) { return runs * 4 * low_bits(s); }
DEVICE size_t scales_start(Storage s, size_t runs) { return runs * 4 * s.bits; }
DEVICE size_t factors_start(Storage s, size_t runs) { return runs * (4 * s.bits + s.scale_bytes); }

DEVICE uint parts_of(uint count, uint size) { return (count + size - 1) / size; }

// NOLINTEND(modernize-*,performance-enum-size)
