// Reading and writing stored matrices: see storage.h. An octet is eight values, and a quarter of a run.

typedef struct {
  GLOBAL const uchar* data;
  uint runs;
} Stored;

// weight = step * level - offset
typedef struct {
  float step, offset;
} Line;

DEVICE Line line_of(Storage s, Stored m, uint run, int group) {
  GLOBAL const uchar* factors =
      m.data + factors_start(s, m.runs) + (size_t)(run / s.block_runs) * factor_bytes(s);
  Line line = {0, 0};
  if (s.power) {
    line.step = bits_to_float(*factors < 2 ? 0x200000U << *factors : (*factors - 1U) << 23);
  } else {
    line.step = from_half(((GLOBAL const ushort*)factors)[0]);
    if (s.mins) line.offset = from_half(((GLOBAL const ushort*)factors)[1]);
  }
  if (s.scale_bytes > 0) {
    GLOBAL const uchar* scales = m.data + scales_start(s, m.runs);
    const int fields = s.scale_bytes == 1 ? scales[run] : ((GLOBAL const ushort*)scales)[run];
    const int mask = (1 << field_bits(s)) - 1;
    line.step *= (float)((fields >> group * field_bits(s) & mask) - s.scale_zero);
    if (s.mins) line.offset *= (float)(fields >> (s.groups + group) * field_bits(s) & mask);
  }
  if (s.zero != 0) line.offset = line.step * (float)s.zero;
  return line;
}

DEVICE uint plane_codes(uint word, int width, int i) {
  return word >> i / width * width & ((1U << width) - 1) * 0x01010101U;
}

// Levels 4i to 4i + 3 of a run as signed bytes, from the words that hold them.
DEVICE uint levels_in(Storage s, uint low, uint high, int i) {
  uint codes = plane_codes(low, low_bits(s), i);
  if (high_bits(s) > 0) codes |= plane_codes(high, high_bits(s), i) << low_bits(s);
  return s.low_levels != 0 ? look_up(s.low_levels, s.high_levels, codes) : codes;
}

DEVICE void run_levels(Storage s, Stored m, uint run, uint* levels) {
  uint low[8];
  uint high[2] = {0, 0};
  load_words(m.data, run, low_bits(s), low);
  load_words(m.data + high_start(s, m.runs), run, high_bits(s), high);
  UNROLL
  for (int i = 0; i < 8; ++i)
    levels[i] = levels_in(s, low[i % low_bits(s)], high[high_bits(s) == 2 ? i % 2 : 0], i);
}

DEVICE float from_sfp(uint byte) {
  const uint code = byte & 127;
  const uint magnitude = code < 64 ? (code + 4 * (127 - 23)) << 21 : (code + 8 * (127 - 15)) << 20;
  return bits_to_float((byte & 128) << 24 | (code == 0 ? 0 : magnitude));
}

// `octet` counts from the start of the run, and may go past its end.
DEVICE void decode_octet(Storage s, Stored m, uint run, uint octet, float* values) {
  uint words[8];
  if (s.kind != kCodes) {
    load_words(m.data, (size_t)run * 4 + octet, s.bits / 4, words);
    UNROLL
    for (int i = 0; i < 8; ++i) {
      const uint bits = words[i * s.bits / 32] >> i * s.bits % 32;
      values[i] = s.kind == kFloat    ? bits_to_float(bits)
                  : s.kind == kHalf   ? from_half((ushort)bits)
                  : s.kind == kBfloat ? bits_to_float(bits << 16)
                                      : from_sfp(bits);
    }
    return;
  }
  run += octet / 4;
  const int part = (int)(octet % 4);
  uint high[2] = {0, 0};
  load_words(m.data, (size_t)run * (low_bits(s) / 2) + part % (low_bits(s) / 2), 2, words);
  load_words(m.data + high_start(s, m.runs), run, high_bits(s), high);
  const Line line = line_of(s, m, run, part * s.groups / 4);
  UNROLL
  for (int i = 0; i < 8; ++i) {
    const uint levels = levels_in(s, words[i / 4], high[high_bits(s) == 2 ? i / 4 : 0], 2 * part + i / 4);
    values[i] = line.step * (float)signed_byte(levels, i % 4) - line.offset;
  }
}

// To the nearest, and ties to even.
DEVICE uint to_bfloat(float x) {
  const uint bits = float_to_bits(x);
  return (x != x ? bits | 0x400000U : bits + 0x7fffU + (bits >> 16 & 1)) >> 16;
}

// `kind` is kFloat, kHalf or kBfloat.
DEVICE void encode_octet(int kind, const float* values, GLOBAL uchar* data, size_t octet) {
  uint words[8] = {0, 0, 0, 0, 0, 0, 0, 0};
  UNROLL
  for (int i = 0; i < 8; ++i) {
    if (kind == kFloat) words[i] = float_to_bits(values[i]);
    if (kind != kFloat)
      words[i / 2] |= (kind == kHalf ? to_half(values[i]) : to_bfloat(values[i])) << i % 2 * 16;
  }
  store_words(data, octet, kind == kFloat ? 8 : 4, words);
}

// Zeros stand for what lies past the row's end.
DEVICE void read_octet(GLOBAL const float* row, uint width, uint octet, float* values) {
  UNROLL
  for (uint i = 0; i < 8; ++i) values[i] = 8 * octet + i < width ? row[8 * octet + i] : 0;
}

// A work item for each octet.
DEVICE void decode_rows(Item item, Storage s, DecodeArgs a) {
  const uint row = (uint)(place_of(item) / 4) / a.row_runs;
  const uint octet = (uint)(place_of(item) - (size_t)row * a.row_runs * 4);
  if (row >= a.rows) return;
  const Stored m = {a.data, a.all_runs};
  float values[8];
  decode_octet(s, m, (a.picks ? a.picks[row] : a.first_row + row) * a.row_runs, octet, values);
  UNROLL
  for (uint i = 0; i < 8; ++i) values[i] *= a.scale;
  if (a.halves) {
    encode_octet(kHalf, values, a.out, place_of(item));
    return;
  }
  UNROLL
  for (uint i = 0; i < 8; ++i) {
    if (8 * octet + i < a.width) ((GLOBAL float*)a.out)[(size_t)row * a.width + 8 * octet + i] = values[i];
  }
}
