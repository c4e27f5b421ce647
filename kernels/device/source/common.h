// What every kernel may use, built on its prelude.

typedef struct __attribute__((aligned(16))) {
  uint at[4];
} Quad;
typedef struct __attribute__((aligned(8))) {
  uint at[2];
} Pair;
typedef struct __attribute__((aligned(16))) {
  float at[4];
} Four;

DEVICE uint lesser(uint a, uint b) { return a < b ? a : b; }
DEVICE uint greater(uint a, uint b) { return a > b ? a : b; }

DEVICE uint lane_of(Item item) { return item.index % kTeam; }
DEVICE uint team_of(Item item) { return item.index / kTeam; }
DEVICE size_t place_of(Item item) { return (size_t)item.group * kGroup + item.index; }

// Like a barrier, these and the prelude's team_total must be reached by the whole group.
DEVICE float team_sum(Item item, float x) { return team_total(item, x, false); }
DEVICE float team_max(Item item, float x) { return team_total(item, x, true); }

// Takes kTeams floats of shared memory.
DEVICE float group_total(Item item, float x, bool largest) {
  x = team_total(item, x, largest);
  if (lane_of(item) == 0) item.shared[team_of(item)] = x;
  meet(item);
  x = item.shared[0];
  for (int i = 1; i < kTeams; ++i) x = largest ? fmax(x, item.shared[i]) : x + item.shared[i];
  meet(item);
  return x;
}
DEVICE float group_sum(Item item, float x) { return group_total(item, x, false); }
DEVICE float group_max(Item item, float x) { return group_total(item, x, true); }

DEVICE int signed_byte(uint word, int index) { return (int)(word << (24 - 8 * index)) >> 24; }
DEVICE float sigmoid(float x) { return 1 / (1 + exp(-x)); }

// The index'th stretch of `count` words, in the widest loads that there are.
DEVICE void load_words(GLOBAL const uchar* data, size_t index, int count, uint* words) {
  UNROLL
  for (int i = 0; i < count / 4; ++i) {
    const Quad quad = ((GLOBAL const Quad*)data)[index * (count / 4) + i];
    UNROLL
    for (int j = 0; j < 4; ++j) words[4 * i + j] = quad.at[j];
  }
  if (count == 2) {
    const Pair pair = ((GLOBAL const Pair*)data)[index];
    words[0] = pair.at[0];
    words[1] = pair.at[1];
  }
  if (count == 1) words[0] = ((GLOBAL const uint*)data)[index];
}

DEVICE void store_words(GLOBAL uchar* data, size_t index, int count, const uint* words) {
  UNROLL
  for (int i = 0; i < count / 4; ++i) {
    const Quad quad = {{words[4 * i], words[4 * i + 1], words[4 * i + 2], words[4 * i + 3]}};
    ((GLOBAL Quad*)data)[index * (count / 4) + i] = quad;
  }
}
