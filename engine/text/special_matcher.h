#pragma once

#include <array>
#include <span>

#include "engine/text/flat_map.h"
#include "engine/text/vocabulary.h"

namespace inferlab::engine {

// Finds special tokens written out in a text, in one pass however many there are (Aho-Corasick).
class SpecialMatcher {
 public:
  struct Match {
    size_t begin, end;
    Token token;
  };

  SpecialMatcher(std::span<const std::string> tokens, std::vector<Token> special);

  // In order. Where two overlap the longer wins, as in llama.cpp, and then the earlier.
  [[nodiscard]] std::vector<Match> find(std::string_view text) const;

 private:
  // The first bytes of some token. Node 0 is the empty text, and stands for "none" in links.
  struct Node {
    uint32_t length = 0;
    uint32_t suffix = 0;  // the longest proper suffix that is a node
    uint32_t match = 0;   // the longest suffix that is a whole token, this one included
    Token token = 0;
  };

  [[nodiscard]] uint32_t step(uint32_t node, unsigned char byte) const;

  std::vector<Node> nodes_{1};
  std::array<uint32_t, 256> first_edges_{};
  FlatMap<uint64_t, uint32_t> edges_;  // of the other nodes
};

}  // namespace inferlab::engine
