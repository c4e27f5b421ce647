// Sending tokens to experts, with no word from the host.

// Orders all floats, NaN too: each rank must be taken, or a product would read past its weights.
DEVICE uint order_of(float x) {
  return float_to_bits(x) ^ (float_to_bits(x) >> 31 ? 0xffffffffU : 0x80000000U);
}

// A group for each token. Of equal scores, the first is chosen.
DEVICE void choose_experts(Item item, Storage s, ChooseArgs a) {
  GLOBAL const float* scores = a.scores + (size_t)item.group * a.experts;
  const Divisor divisor = divisor_of(item, scores, a.experts);
  float chosen = 0;
  for (uint e = item.index; e < a.experts; e += kGroup) {
    uint rank = 0;
    for (uint other = 0; other < a.experts; ++other) {
      rank += order_of(scores[other]) > order_of(scores[e]) ||
              (order_of(scores[other]) == order_of(scores[e]) && other < e);
    }
    if (rank >= a.used) continue;
    a.choices[item.group * a.used + rank] = e;
    chosen += a.shares[item.group * a.used + rank] = exp(scores[e] - divisor.peak);
  }
  chosen = group_sum(item, chosen);
  for (uint i = item.index; i < a.used; i += kGroup) {
    a.shares[item.group * a.used + i] /= a.normalise ? chosen : divisor.sum;
  }
}

// A group for each expert.
DEVICE void list_tokens(Item item, Storage s, ListArgs a) {
  GLOBAL uint* list = a.lists + (size_t)item.group * (1 + a.tokens);
  uint count = 0;
  for (uint c = item.index; c < a.tokens * a.used; c += kGroup) count += a.choices[c] == item.group;
  item.shared[item.index] = (float)count;
  meet(item);
  count = 0;
  for (uint i = 0; i < item.index; ++i) count += (uint)item.shared[i];
  for (uint c = item.index; c < a.tokens * a.used; c += kGroup) {
    if (a.choices[c] == item.group) list[++count] = c;
  }
  if (item.index == kGroup - 1) list[0] = count;
}

// A work item for each value.
DEVICE void mix_experts(Item item, Storage s, MixArgs a) {
  const size_t token = place_of(item) / a.width;
  if (token >= a.tokens) return;
  float sum = a.out[place_of(item)];
  for (size_t c = token * a.used; c < (token + 1) * a.used; ++c) {
    sum += a.shares[c] * a.results[c * a.width + place_of(item) % a.width];
  }
  a.out[place_of(item)] = sum;
}
