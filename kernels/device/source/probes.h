// Kernels that do nothing but reach one of a device's limits. The compiler cannot know that they store
// nothing.

// A work item reads 16 bytes at each step.
DEVICE void probe_reading(Item item, Storage s, ProbeArgs a) {
  uint mixed = 0;
  for (uint step = 0; step < a.steps; ++step) {
    uint words[4];
    load_words(a.data, ((size_t)item.group * a.steps + step) * kGroup + item.index, 4, words);
    mixed |= words[0] | words[1] | words[2] | words[3];
  }
  if (mixed == 0x7f000000U) *a.out = 0;
}

// A work item does kProbeChains multiply-adds at each step.
DEVICE void probe_floats(Item item, Storage s, ProbeArgs a) {
  float sums[kProbeChains];
  UNROLL
  for (uint i = 0; i < kProbeChains; ++i) sums[i] = (float)(item.index + i);
  for (uint step = 0; step < a.steps; ++step) {
    UNROLL
    for (uint i = 0; i < kProbeChains; ++i) sums[i] = sums[i] * 0.5F + 1;
  }
  UNROLL
  for (uint i = 1; i < kProbeChains; ++i) sums[0] += sums[i];
  if (sums[0] < 0) *a.out = 0;
}
