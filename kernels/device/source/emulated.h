// The prelude's byte instructions, for a language that lacks them.

DEVICE int dot_bytes(uint a, uint b, int sum) {
  UNROLL
  for (int i = 0; i < 4; ++i) sum += signed_byte(a, i) * signed_byte(b, i);
  return sum;
}

DEVICE uint look_up(ulong low, ulong high, uint indices) {
  uint bytes = 0;
  UNROLL
  for (int i = 0; i < 32; i += 8) {
    bytes |= ((uint)((indices >> i & 8 ? high : low) >> (indices >> i & 7) * 8) & 255) << i;
  }
  return bytes;
}
