// Causal attention with a running softmax, and its cache.

// A work item for each run of a key or a value.
DEVICE void store_cache(Item item, Storage s, StoreArgs a) {
  const uint runs = parts_of(a.head_size, kRun);
  const uint place = (uint)place_of(item);
  const uint head = place / 2 / runs;  // among those of all tokens
  if (head >= a.tokens * a.kv_heads) return;
  GLOBAL uchar* cache = place % 2 ? a.value_cache : a.key_cache;
  const uint run =
      (head % a.kv_heads * a.capacity + a.position + head / a.kv_heads) * runs + place / 2 % runs;
  float values[kRun];
  UNROLL
  for (uint octet = 0; octet < 4; ++octet) {
    read_octet((place % 2 ? a.values : a.keys) + (size_t)head * a.head_size, a.head_size,
               place / 2 % runs * 4 + octet, values + 8 * octet);
    if (s.kind != kCodes) encode_octet(s.kind, values + 8 * octet, cache, (size_t)run * 4 + octet);
  }
  if (s.kind != kCodes) return;
  float peak = 0;
  UNROLL
  for (int i = 0; i < kRun; ++i) peak = fmax(peak, fabs(values[i]));
  const float inverse = peak > 1e-30F ? 127 / peak : 0;
  uint words[8] = {0, 0, 0, 0, 0, 0, 0, 0};
  UNROLL
  for (int i = 0; i < kRun; ++i) words[i / 4] |= ((uint)(int)rint(values[i] * inverse) & 255) << i % 4 * 8;
  store_words(cache, run, 8, words);
  ((GLOBAL ushort*)(cache + factors_start(s, (size_t)a.kv_heads * a.capacity * runs)))[run] =
      (ushort)to_half(peak / 127);
}

// A group's queries, which share a KV head, and its shared memory.
typedef struct {
  uint first, count;  // among that head's queries, token by token
  uint kv_head, group_size, runs;
  SHARED float* queries;  // [query][runs * kRun]
  SHARED float* scores;   // [query][kGroup]
  SHARED float* kept;     // [query]: what a new peak leaves of the earlier sums
  SHARED float* totals;
} Tile;

// Past the last query, these give the last again.
DEVICE uint token_of(Tile tile, uint q) { return (tile.first + lesser(q, tile.count - 1)) / tile.group_size; }
DEVICE size_t head_of(AttentionArgs a, Tile tile, uint q) {
  return (size_t)token_of(tile, q) * a.heads + tile.kv_head * tile.group_size +
         (tile.first + lesser(q, tile.count - 1)) % tile.group_size;
}

DEVICE uint first_seen(AttentionArgs a, uint position) {
  return a.window == 0 || position < a.window ? 0 : position + 1 - a.window;
}

// Each work item scores one position for all the queries.
DEVICE void score(Item item, Storage s, AttentionArgs a, Tile tile, uint position, uint end) {
  const Stored keys = {a.key_cache, a.kv_heads * a.capacity * tile.runs};
  float sums[kTileQueries] = {0};
  for (uint octet = 0; position < end && octet < 4 * tile.runs; ++octet) {
    float key[8];
    decode_octet(s, keys, (tile.kv_head * a.capacity + position) * tile.runs, octet, key);
    UNROLL
    for (uint i = 0; i < 2 * kTileQueries; ++i) {
      const Four query = ((SHARED const Four*)tile.queries)[i / 2 * tile.runs * 8 + 2 * octet + i % 2];
      UNROLL
      for (uint j = 0; j < 4; ++j) sums[i / 2] += query.at[j] * key[i % 2 * 4 + j];
    }
  }
  UNROLL
  for (uint q = 0; q < kTileQueries; ++q) {
    const uint own = a.position + token_of(tile, q);
    const float capped = a.soft_cap > 0 ? a.soft_cap * tanh(sums[q] / a.soft_cap) : sums[q];
    const bool seen = position < end && position <= own && position >= first_seen(a, own);
    tile.scores[q * kGroup + item.index] = seen ? capped : -INFINITY;
  }
}

// A team turns one query's scores into weights.
DEVICE void weigh(Item item, Tile tile, uint q, float* peak, float* total) {
  SHARED float* scores = tile.scores + q * kGroup + lane_of(item);
  float highest = *peak;
  for (int i = 0; i < kGroup; i += kTeam) highest = fmax(highest, scores[i]);
  highest = team_max(item, highest);
  float sum = 0;
  for (int i = 0; i < kGroup; i += kTeam) sum += scores[i] = exp(scores[i] - highest);
  const float kept = exp(*peak - highest);
  *total = *total * kept + team_sum(item, sum);
  *peak = highest;
  if (lane_of(item) == 0) tile.kept[q] = kept;
}

// A group for each tile of queries, part and KV head. For the values, a work item has one octet of every
// `slots`th position.
DEVICE void attend(Item item, Storage s, AttentionArgs a) {
  Tile tile;
  tile.group_size = a.heads / a.kv_heads;
  const uint tiles = parts_of(a.tokens * tile.group_size, kTileQueries);
  const uint part = item.group / tiles % a.parts;
  tile.kv_head = item.group / tiles / a.parts;
  tile.first = (tiles - 1 - item.group % tiles) * kTileQueries;  // late tokens see more, so they go first
  tile.count = lesser(kTileQueries, a.tokens * tile.group_size - tile.first);
  tile.runs = parts_of(a.head_size, kRun);
  tile.queries = item.shared;
  tile.scores = tile.queries + kTileQueries * kLargestHead;
  tile.kept = tile.scores + kTileQueries * kGroup;
  tile.totals = tile.kept + kTileQueries;
  const uint width = tile.runs * kRun;
  for (uint i = item.index; i < kTileQueries * width; i += kGroup) {
    const uint d = i % width;
    tile.queries[i] =
        d < a.head_size ? a.scale * a.queries[head_of(a, tile, i / width) * a.head_size + d] : 0;
  }
  meet(item);

  const uint begin = greater(a.first + part * a.part_length, first_seen(a, a.position + token_of(tile, 0)));
  const uint end =
      lesser(a.first + (part + 1) * a.part_length, a.position + token_of(tile, kTileQueries) + 1);
  const Stored values = {a.value_cache, a.kv_heads * a.capacity * tile.runs};
  const uint slots = kGroup * 8 / width;
  const uint slot = item.index * 8 / width;
  float sums[kTileQueries][8] = {{0}};
  float peaks[2] = {-1e30F, -1e30F};  // of the team's two queries. Finite, so that differences are numbers.
  float totals[2] = {0, 0};
  for (uint start = begin; start < end; start += kGroup) {
    score(item, s, a, tile, start + item.index, end);
    meet(item);
    UNROLL
    for (uint i = 0; i < 2; ++i) weigh(item, tile, 2 * team_of(item) + i, peaks + i, totals + i);
    meet(item);
    UNROLL
    for (uint i = 0; i < 8 * kTileQueries; ++i) sums[i / 8][i % 8] *= tile.kept[i / 8];
    for (uint p = slot; slot < slots && p < lesser(kGroup, end - start); p += slots) {
      float value[8];
      decode_octet(s, values, (tile.kv_head * a.capacity + start + p) * tile.runs, item.index % (width / 8),
                   value);
      UNROLL
      for (uint i = 0; i < 8 * kTileQueries; ++i)
        sums[i / 8][i % 8] += tile.scores[i / 8 * kGroup + p] * value[i % 8];
    }
    meet(item);
  }

  const size_t earlier = (size_t)part * a.tokens * a.heads;
  UNROLL
  for (uint i = 0; i < 2; ++i) {
    const uint q = 2 * team_of(item) + i;
    if (lane_of(item) == 0) tile.totals[q] = totals[i];
    if (lane_of(item) == 0 && q < tile.count && a.log_sums) {
      a.log_sums[earlier + head_of(a, tile, q)] = peaks[i] + log(totals[i]);
    }
  }
  UNROLL
  for (uint q = 0; q < kTileQueries; ++q) {
    UNROLL
    for (uint i = 0; i < 8; ++i) tile.scores[8 * item.index + i] = sums[q][i];
    meet(item);
    for (uint d = item.index; q < tile.count && d < a.head_size; d += kGroup) {
      float sum = 0;
      for (uint i = 0; i < slots; ++i) sum += tile.scores[i * width + d];
      a.out[(earlier + head_of(a, tile, q)) * a.head_size + d] =
          tile.totals[q] == 0 ? 0 : sum / tile.totals[q];
    }
    meet(item);
  }
}

// A work item for each result. A part counts by its share of the softmax's divisor.
DEVICE void merge_parts(Item item, Storage s, MergeArgs a) {
  const uint place = (uint)place_of(item);
  if (place >= a.queries * a.head_size) return;
  GLOBAL const float* log_sums = a.log_sums + place / a.head_size;
  float peak = -INFINITY;
  for (uint p = 0; p < a.parts; ++p) peak = fmax(peak, log_sums[p * a.queries]);
  float sum = 0;
  float total = 0;
  for (uint p = 0; p < a.parts; ++p) {
    const float share = exp(log_sums[p * a.queries] - peak);
    sum += share * a.partial[p * a.queries * a.head_size + place];
    total += share;
  }
  a.out[place] = sum / total;
}
