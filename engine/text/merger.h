// The loop that byte-level BPE and SentencePiece share.
#pragma once

#include <optional>
#include <queue>
#include <utility>
#include <vector>

#include "engine/token.h"

namespace inferlab::engine {

constexpr Token kNoToken = -1;

struct Merge {
  uint32_t rank;  // lower ones go first, and equal ones from the left
  Token result;
};

// A word's symbols as a linked list, and a queue of possible merges: n log n even for one very long word.
class Merger {
 public:
  struct Symbol {
    Token token;
    uint32_t begin, end;  // bytes of the word
    uint32_t previous, next;
  };

  // The word's next symbol.
  void add(Token token, size_t bytes) {
    const auto index = static_cast<uint32_t>(symbols_.size());
    const uint32_t begin = index == 0 ? 0 : symbols_.back().end;
    symbols_.push_back({token, begin, begin + static_cast<uint32_t>(bytes), index - 1, index + 1});
  }

  // Merges while `find(left, right)` gives a Merge, passes what is left to `take`, and forgets the word.
  void finish(const auto& find, const auto& take) {
    const auto has_next = [&](uint32_t left) {
      return left < symbols_.size() && symbols_[left].next < symbols_.size();
    };
    const auto consider = [&](uint32_t left) {
      if (!has_next(left)) return;
      const Symbol& right = symbols_[symbols_[left].next];
      if (const std::optional<Merge> merge = find(symbols_[left], right)) {
        queue_.push({uint64_t{merge->rank} << 32 | left, right.end, merge->result});
      }
    };
    for (uint32_t i = 0; i < symbols_.size(); ++i) consider(i);
    while (!queue_.empty()) {
      const Candidate best = queue_.top();
      queue_.pop();
      const auto index = static_cast<uint32_t>(best.order);
      Symbol& left = symbols_[index];
      if (!has_next(index) || symbols_[left.next].end != best.end)
        continue;  // an earlier merge took one of the two
      left = {best.result, left.begin, best.end, left.previous,
              std::exchange(symbols_[left.next].next, UINT32_MAX)};
      if (has_next(index)) symbols_[left.next].previous = index;
      consider(left.previous);
      consider(index);
    }
    for (uint32_t i = 0; i < symbols_.size(); i = symbols_[i].next) take(symbols_[i]);
    symbols_.clear();
  }

 private:
  struct Candidate {
    uint64_t order;  // the rank, then the left symbol's index
    uint32_t end;
    Token result;

    bool operator<(const Candidate& other) const { return order > other.order; }
  };

  std::vector<Symbol> symbols_;
  std::priority_queue<Candidate> queue_;
};

}  // namespace inferlab::engine
