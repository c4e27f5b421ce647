// Products for a few tokens, which read each weight from memory once: mmvq with int8 activations, and dmmv
// with f32 ones.

// A team for each run. Its scales are a Four: the step, and the sums of its halves and of all its values.
DEVICE void round_tokens(Item item, Storage s, PrepareArgs a) {
  const uint run = lesser(item.group * kTeams + team_of(item), a.tokens * a.row_runs - 1);
  const uint column = run % a.row_runs * kRun + lane_of(item);
  const float x = column < a.width ? a.x[(size_t)(run / a.row_runs) * a.width + column] : 0;
  const float step = team_max(item, fabs(x)) / 127;
  const float level = rint(x * (step > 1e-30F ? 1 / step : 0));
  const float first = step * team_sum(item, lane_of(item) < kRun / 2 ? level : 0);
  const float all = step * team_sum(item, level);
  if (item.group * kTeams + team_of(item) != run) return;
  a.out[(size_t)run * kRun + lane_of(item)] = (uchar)(int)level;
  const Four scales = {{step, first, all - first, all}};
  if (lane_of(item) == 0) ((GLOBAL Four*)a.scales)[run] = scales;
}

DEVICE float curve(float x, uint gelu) {
  return x * sigmoid(gelu ? 1.5957691216F * (x + 0.044715F * x * x * x) : x);
}

DEVICE void deliver_one(ProductArgs a, uint token, uint row, float sum) {
  GLOBAL float* out = a.out + (size_t)token * a.rows + row;
  const float y = sum * a.scale + (a.bias ? a.bias[row] : 0);
  *out = a.delivery == kStore        ? y
         : a.delivery == kAccumulate ? *out + y
         : a.delivery == kCurve      ? curve(y, a.gelu)
                                     : curve(*out, a.gelu) * y;
}

// What a team multiplies: the first runs of its rows and of its tokens. Past the last, they are the last
// again.
typedef struct {
  uint rows[kTeamRows], tokens[kFewTokens];
  float sums[kTeamRows][kFewTokens];
} Share;

// A lane takes a run at a time.
DEVICE void add_runs(Item item, Storage s, ProductArgs a, int tokens, Share* share) {
  const Stored m = {a.weights, a.all_runs};
  for (uint k = lane_of(item); k < a.row_runs; k += kTeam) {
    uint levels[kTeamRows][8];
    Line lines[kTeamRows][2];
    UNROLL
    for (int r = 0; r < kTeamRows; ++r) {
      run_levels(s, m, share->rows[r] + k, levels[r]);
      UNROLL
      for (int g = 0; g < s.groups; ++g) lines[r][g] = line_of(s, m, share->rows[r] + k, g);
    }
    UNROLL
    for (int t = 0; t < tokens; ++t) {
      uint x[8];
      load_words(a.x, share->tokens[t] + k, 8, x);
      const Four scales = ((GLOBAL const Four*)a.scales)[share->tokens[t] + k];
      UNROLL
      for (int i = 0; i < kTeamRows * s.groups; ++i) {
        const int r = i / s.groups;
        const int g = i % s.groups;
        int product = 0;  // at most 32 * 128 * 127, which a float holds exactly
        UNROLL
        for (int j = g * 8 / s.groups; j < (g + 1) * 8 / s.groups; ++j) {
          product = dot_bytes(levels[r][j], x[j], product);
        }
        share->sums[r][t] += lines[r][g].step * scales.at[0] * (float)product -
                             lines[r][g].offset * scales.at[s.groups == 1 ? 3 : 1 + g];
      }
    }
  }
}

// A lane takes an octet at a time.
DEVICE void add_octets(Item item, Storage s, ProductArgs a, int tokens, bool rounded, Share* share) {
  const Stored m = {a.weights, a.all_runs};
  for (uint k = lane_of(item); k < 4 * a.row_runs; k += kTeam) {
    float weights[kTeamRows][8];
    UNROLL
    for (int r = 0; r < kTeamRows; ++r) decode_octet(s, m, share->rows[r], k, weights[r]);
    UNROLL
    for (int t = 0; t < tokens; ++t) {
      uint x[8];
      load_words(a.x, (size_t)share->tokens[t] * 4 + k, rounded ? 2 : 8, x);
      const float step = rounded ? a.scales[(size_t)(share->tokens[t] + k / 4) * 4] : 1;
      UNROLL
      for (int i = 0; i < 8 * kTeamRows; ++i) {
        const float value =
            rounded ? step * (float)signed_byte(x[i % 8 / 4], i % 4) : bits_to_float(x[i % 8]);
        share->sums[i / 8][t] += weights[i / 8][i % 8] * value;
      }
    }
  }
}

// Neighbouring groups have the same rows and other tokens, so the later ones find the weights in a cache.
// Experts go one token at a time.
DEVICE void matvec(Item item, Storage s, ProductArgs a, int tokens, bool rounded) {
  const uint tiles = parts_of(a.tokens, tokens);
  const uint token = item.group % tiles * tokens;
  const uint row = (item.group / tiles * kTeams + team_of(item)) * kTeamRows;
  const uint first_row = a.experts ? a.experts[token] * a.rows : 0;
  Share share;
  UNROLL
  for (int i = 0; i < kTeamRows * tokens; ++i) {
    share.rows[i / tokens] = (first_row + lesser(row + i / tokens, a.rows - 1)) * a.row_runs;
    share.tokens[i % tokens] = lesser(token + i % tokens, a.tokens - 1) / a.sharing * a.row_runs;
    share.sums[i / tokens][i % tokens] = 0;
  }
  if (rounded && s.kind == kCodes) {
    add_runs(item, s, a, tokens, &share);
  } else {
    add_octets(item, s, a, tokens, rounded, &share);
  }
  float own = 0;  // the first lanes take a result each
  UNROLL
  for (int i = 0; i < kTeamRows * tokens; ++i) {
    const float sum = team_sum(item, share.sums[i % kTeamRows][i / kTeamRows]);
    own = lane_of(item) == (uint)i ? sum : own;
  }
  const uint t = token + lane_of(item) / kTeamRows;
  const uint r = row + lane_of(item) % kTeamRows;
  if (t < lesser(token + tokens, a.tokens) && r < a.rows) {
    deliver_one(a, t, r, rounded ? own : own * a.scales[t / a.sharing]);
  }
}

DEVICE void mmvq_one(Item item, Storage s, ProductArgs a) { matvec(item, s, a, 1, true); }
DEVICE void mmvq_few(Item item, Storage s, ProductArgs a) { matvec(item, s, a, kFewTokens, true); }
DEVICE void dmmv_one(Item item, Storage s, ProductArgs a) { matvec(item, s, a, 1, false); }
DEVICE void dmmv_few(Item item, Storage s, ProductArgs a) { matvec(item, s, a, kFewTokens, false); }
