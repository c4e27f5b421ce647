#pragma once

#include <xxhash.h>

#include <bit>
#include <cstdint>
#include <random>
#include <string_view>
#include <vector>

namespace inferlab::engine {

// A hash table in one allocation, keyed by uint64_t or string_view. Its hash has a random seed, so that no
// file can be made to collide.
template <class Key, class Value>
class FlatMap {
 public:
  explicit FlatMap(size_t most_keys) : slots_(std::bit_ceil(most_keys + most_keys / 2 + 1)) {}

  // Null when there is none.
  [[nodiscard]] const Value* find(Key key) const {
    const Slot& slot = slots_[place(key, hash(key))];
    return slot.tag != 0 ? &slot.value : nullptr;
  }

  // Keeps the value that the key already has, if any, and returns the one kept.
  Value& insert(Key key, Value value) {
    const uint64_t code = hash(key);
    Slot& slot = slots_[place(key, code)];
    if (slot.tag == 0) slot = {key, value, tag(code)};
    return slot.value;
  }

 private:
  struct Slot {
    Key key;
    Value value;
    uint32_t tag;  // of the hash; 0 in an empty slot
  };

  static uint32_t tag(uint64_t code) { return code >> 32 | 1; }
  [[nodiscard]] uint64_t hash(std::string_view key) const {
    return XXH3_64bits_withSeed(key.data(), key.size(), seed_);
  }
  [[nodiscard]] uint64_t hash(uint64_t key) const { return XXH3_64bits_withSeed(&key, sizeof key, seed_); }

  [[nodiscard]] size_t place(Key key, uint64_t code) const {
    for (size_t i = code;; ++i) {
      i &= slots_.size() - 1;
      if (slots_[i].tag == 0 || (slots_[i].tag == tag(code) && slots_[i].key == key)) return i;
    }
  }

  std::vector<Slot> slots_;
  uint64_t seed_ = std::random_device{}();
};

inline uint64_t pair_key(uint32_t first, uint32_t second) { return uint64_t{first} << 32 | second; }

}  // namespace inferlab::engine
