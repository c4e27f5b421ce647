// Products for many tokens, of weights that decode_rows has turned into f16 or f32.

// A group for each token, which it divides by a power of two: activations can be too large for f16.
DEVICE void stage_tokens(Item item, Storage s, PrepareArgs a) {
  GLOBAL const float* x = a.x + (size_t)item.group * a.width;
  float peak = 0;
  for (uint i = item.index; i < a.width; i += kGroup) peak = fmax(peak, fabs(x[i]));
  const uint power = float_to_bits(group_max(item, peak)) & 0x7f800000U;
  if (item.index == 0) a.scales[item.group] = bits_to_float(power);
  for (uint octet = item.index; octet < 4 * a.row_runs; octet += kGroup) {
    float values[8];
    read_octet(x, a.width, octet, values);
    UNROLL
    for (int i = 0; i < 8; ++i) values[i] *= bits_to_float(0x7f000000U - power);
    encode_octet(s.kind, values, a.out, (size_t)item.group * 4 * a.row_runs + octet);
  }
}

// A group takes a tile, a run at a time through shared memory. A work item has eight rows of four tokens.
DEVICE void gemm(Item item, Storage s, GemmArgs a) {
  const uint token_tiles = parts_of(a.tokens, kTileTokens);
  const uint row_tiles = parts_of(a.rows, kTileRows);
  const uint first_token = item.group % token_tiles * kTileTokens;
  const uint first_row = item.group / token_tiles % row_tiles * kTileRows;
  const uint expert = item.group / token_tiles / row_tiles;
  GLOBAL const uint* list = a.lists ? a.lists + (size_t)expert * (1 + a.tokens) : a.lists;
  const uint tokens = list ? list[0] : a.tokens;
  if (first_token >= tokens) return;

  const Stored weights = {a.weights, 0};
  const Stored x = {a.x, 0};
  const uint fetched = lesser(first_token + item.index % kTileTokens, tokens - 1);
  const uint x_run = (list ? list[1 + fetched] : fetched) / a.sharing * a.row_runs;
  const uint weights_run = (expert * a.rows + lesser(first_row + item.index, a.rows - 1)) * a.row_runs;
  SHARED float* columns = item.shared;                    // [kRun][kTileRows]
  SHARED float* inputs = item.shared + kRun * kTileRows;  // [kRun][kTileTokens]
  const uint across = item.index % 16;
  const uint down = item.index / 16;
  float sums[4][8] = {{0}};
  for (uint run = 0; run < a.row_runs; ++run) {
    float values[8];
    for (uint octet = 0; octet < 4; ++octet) {
      decode_octet(s, weights, weights_run + run, octet, values);
      UNROLL
      for (uint i = 0; i < 8; ++i) columns[(8 * octet + i) * kTileRows + item.index] = values[i];
    }
    decode_octet(s, x, x_run + run, item.index / kTileTokens, values);
    UNROLL
    for (uint i = 0; i < 8; ++i) {
      inputs[(item.index / kTileTokens * 8 + i) * kTileTokens + item.index % kTileTokens] = values[i];
    }
    meet(item);
    UNROLL
    for (uint k = 0; k < kRun; ++k) {
      const Four low = ((SHARED const Four*)columns)[k * (kTileRows / 4) + across];
      const Four high = ((SHARED const Four*)columns)[k * (kTileRows / 4) + across + 16];
      const Four input = ((SHARED const Four*)inputs)[k * (kTileTokens / 4) + down];
      UNROLL
      for (int i = 0; i < 32; ++i)
        sums[i / 8][i % 8] += input.at[i / 8] * (i % 8 < 4 ? low.at[i % 4] : high.at[i % 4]);
    }
    meet(item);
  }
  UNROLL
  for (uint i = 0; i < 32; ++i) {
    const uint token = first_token + 4 * down + i / 8;
    const uint row = first_row + i % 8 / 4 * 64 + 4 * across + i % 4;
    if (token < tokens && row < a.rows) {
      a.sums[(size_t)(list ? list[1 + token] : token) * a.stride + row] = sums[i / 8][i % 8];
    }
  }
}

// A group for each kGroup rows of a token.
DEVICE void deliver(Item item, Storage s, ProductArgs a) {
  const uint token = item.group / parts_of(a.rows, kGroup);
  const uint row = item.group % parts_of(a.rows, kGroup) * kGroup + item.index;
  if (row < a.rows)
    deliver_one(a, token, row, a.sums[(size_t)token * a.rows + row] * a.scales[token / a.sharing]);
}
