// What the host and the kernels agree on. Like every file in this folder, it is both OpenCL C 1.2 and C++,
// and includes nothing: all.h gives the order. NOLINTBEGIN(modernize-*,performance-enum-size): C has none of
// that

enum {
  kTeam = 32,    // work items that add up a value together: a warp, or a sub-group
  kGroup = 128,  // work items that share memory and barriers
  kTeams = kGroup / kTeam,
  kRun = 32,  // values of a row that are stored together

  kTeamRows = 2,  // of a matrix-vector product
  kFewTokens = 4,
  kTileRows = 128,  // of a matrix-matrix product
  kTileTokens = 32,
  kTileQueries = 8,  // of attention
  kLargestHead = 512,
  kProbeChains = 64,  // enough to fill a CPU's vectors too
};

typedef struct {
  GLOBAL const uchar* data;
  GLOBAL const uint* picks;  // the row for each row of `out`; null: they go in order
  GLOBAL uchar* out;
  uint all_runs, row_runs, first_row, rows;
  uint width;   // of `out`
  uint halves;  // `out` is f16, and its width is whole runs
  float scale;
} DecodeArgs;

// Rows become whole runs.
typedef struct {
  GLOBAL const float* x;
  GLOBAL uchar* out;
  GLOBAL float* scales;
  uint width, row_runs, tokens;
} PrepareArgs;

// What becomes of y = scale * product + bias.
enum { kStore, kAccumulate, kCurve /* out = curve(y) */, kGated /* out = curve(out) * y */ };

// With experts, a "token" is one choice of an expert, and `sharing` neighbours have the same row of x.
typedef struct {
  GLOBAL const uchar* weights;
  GLOBAL const uchar* x;
  GLOBAL const float* scales;  // of x
  GLOBAL const uint* experts;  // by token, or null
  GLOBAL const float* sums;    // for `deliver` alone
  GLOBAL const float* bias;
  GLOBAL float* out;
  uint all_runs, row_runs, rows, tokens, sharing, delivery, gelu;
  float scale;
} ProductArgs;

// sums[token][row] of plain rows of f16 or f32. With experts, each has `rows` rows, and a list of its tokens.
typedef struct {
  GLOBAL const uchar* weights;
  GLOBAL const uchar* x;
  GLOBAL const uint* lists;  // see ListArgs; null without experts
  GLOBAL float* sums;
  uint row_runs, rows, tokens, sharing, stride;
} GemmArgs;

// The cache is two matrices, with a row for each KV head and position.
typedef struct {
  GLOBAL uchar* key_cache;
  GLOBAL uchar* value_cache;
  GLOBAL const float* keys;
  GLOBAL const float* values;
  uint kv_heads, head_size, capacity, position, tokens;
} StoreArgs;

typedef struct {
  GLOBAL const uchar* key_cache;
  GLOBAL const uchar* value_cache;
  GLOBAL const float* queries;
  GLOBAL float* out;       // [part][token][head][head size]
  GLOBAL float* log_sums;  // [part][token][head]; null for a single part
  uint heads, kv_heads, head_size, capacity, window, position, tokens;
  uint first, part_length, parts;  // positions are cut into parts, from the first that any query sees
  float scale, soft_cap;
} AttentionArgs;

typedef struct {
  GLOBAL const float* partial;
  GLOBAL const float* log_sums;
  GLOBAL float* out;
  uint queries, head_size, parts;
} MergeArgs;

// For the operations on rows of f32. Each says what it makes of these.
typedef struct {
  GLOBAL float* out;
  GLOBAL const float* x;
  GLOBAL const float* factors;
  GLOBAL const float* bias;
  GLOBAL const uint* picks;
  uint rows, width;
  float parameter;
} RowArgs;

typedef struct {
  GLOBAL float* out;
  GLOBAL const float* from;  // frequencies for `turns`, and its result for `rope`
  uint rows, width, head_size, halves, position;
  float magnitude;
} RopeArgs;

typedef struct {
  GLOBAL const float* scores;
  GLOBAL uint* choices;  // [token][used]
  GLOBAL float* shares;
  uint experts, used, normalise;
} ChooseArgs;

typedef struct {
  GLOBAL const uint* choices;
  GLOBAL uint* lists;  // [expert][1 + tokens]: a count, and as many indices of choices
  uint tokens, used;
} ListArgs;

typedef struct {
  GLOBAL const float* results;  // [token][used][width]
  GLOBAL const float* shares;
  GLOBAL float* out;
  uint tokens, used, width;
} MixArgs;

typedef struct {
  GLOBAL const uchar* data;
  GLOBAL float* out;
  uint steps;
} ProbeArgs;

// X(function, arguments, the formats that it is compiled for, floats of shared memory)
#define EACH_DEVICE_KERNEL(X)                                                 \
  X(decode_rows, DecodeArgs, weights, 0)                                      \
  X(round_tokens, PrepareArgs, none, 0)                                       \
  X(stage_tokens, PrepareArgs, staged, kTeams)                                \
  X(mmvq_one, ProductArgs, weights, 0)                                        \
  X(mmvq_few, ProductArgs, weights, 0)                                        \
  X(dmmv_one, ProductArgs, weights, 0)                                        \
  X(dmmv_few, ProductArgs, weights, 0)                                        \
  X(gemm, GemmArgs, staged, (kTileRows + kTileTokens) * kRun)                 \
  X(deliver, ProductArgs, none, 0)                                            \
  X(store_cache, StoreArgs, cache, 0)                                         \
  X(attend, AttentionArgs, cache, (kLargestHead + kGroup + 2) * kTileQueries) \
  X(merge_parts, MergeArgs, none, 0)                                          \
  X(norm_rows, RowArgs, none, kTeams)                                         \
  X(softmax_rows, RowArgs, none, kTeams)                                      \
  X(log_probabilities, RowArgs, none, kTeams)                                 \
  X(soft_cap_rows, RowArgs, none, 0)                                          \
  X(add_rows, RowArgs, none, 0)                                               \
  X(gather_rows, RowArgs, none, 0)                                            \
  X(turns, RopeArgs, none, 0)                                                 \
  X(rope, RopeArgs, none, 0)                                                  \
  X(choose_experts, ChooseArgs, none, kTeams)                                 \
  X(list_tokens, ListArgs, none, kGroup)                                      \
  X(mix_experts, MixArgs, none, 0)                                            \
  X(probe_reading, ProbeArgs, none, 0)                                        \
  X(probe_floats, ProbeArgs, none, 0)

// NOLINTEND(modernize-*,performance-enum-size)
