#include "engine/text/special_matcher.h"

#include <algorithm>
#include <map>
#include <utility>

#include "engine/error.h"

namespace inferlab::engine {
namespace {

size_t total_bytes(std::span<const std::string> tokens, std::span<const Token> special) {
  constexpr size_t kMostBytes = 2 << 20;  // each takes up to 64 bytes here
  size_t total = 0;
  for (const Token id : special) total += tokens[id].size();
  if (total > kMostBytes) throw Error("the special tokens add up to {} bytes, and the limit is 2 MiB", total);
  return total;
}

}  // namespace

SpecialMatcher::SpecialMatcher(std::span<const std::string> tokens, std::vector<Token> special)
    : edges_(total_bytes(tokens, special)) {
  std::ranges::stable_sort(special, std::greater{}, [&](Token id) { return tokens[id].size(); });
  std::vector<uint32_t> reached(special.size());
  // All tokens grow a byte at a time, so that a new node's suffixes are complete already.
  for (uint32_t length = 1; !special.empty(); ++length) {
    while (!special.empty() && tokens[special.back()].size() < length) special.pop_back();
    for (size_t i = 0; i < special.size(); ++i) {
      const auto byte = static_cast<unsigned char>(tokens[special[i]][length - 1]);
      const uint32_t parent = reached[i];
      uint32_t& child = parent == 0 ? first_edges_[byte] : edges_.insert(pair_key(parent, byte), 0);
      if (child == 0) {
        const uint32_t suffix = parent == 0 ? 0 : step(nodes_[parent].suffix, byte);
        child = nodes_.size();
        nodes_.push_back({length, suffix, nodes_[suffix].match});
      }
      if (length == tokens[special[i]].size())
        nodes_[child] = {length, nodes_[child].suffix, child, special[i]};
      reached[i] = child;
    }
  }
}

uint32_t SpecialMatcher::step(uint32_t node, unsigned char byte) const {
  for (; node != 0; node = nodes_[node].suffix) {
    if (const uint32_t* child = edges_.find(pair_key(node, byte))) return *child;
  }
  return first_edges_[byte];
}

std::vector<SpecialMatcher::Match> SpecialMatcher::find(std::string_view text) const {
  struct Candidate {
    uint32_t last, node;  // the offset of the token's last byte
  };
  std::map<uint32_t, std::vector<Candidate>, std::greater<>> by_length;
  const auto offer = [&](uint32_t last, uint32_t node) {
    const uint32_t match = nodes_[node].match;
    if (match != 0) by_length[nodes_[match].length].push_back({last, match});
  };
  for (uint32_t at = 0, node = 0; at < text.size(); ++at) offer(at, node = step(node, text[at]));
  if (by_length.empty()) return {};

  // A token that is taken is no shorter than a later one, so it cannot hide between that one's ends.
  std::vector<uint32_t> taken_by(text.size());
  for (auto& [length, candidates] : by_length) {
    const auto fallbacks = std::ranges::is_sorted_until(candidates, {}, &Candidate::last);
    std::ranges::sort(fallbacks, candidates.end(), {}, &Candidate::last);
    std::ranges::inplace_merge(candidates, fallbacks, {}, &Candidate::last);
    for (const auto [last, node] : std::exchange(candidates, {})) {
      if (taken_by[last] != 0) continue;
      if (taken_by[last + 1 - length] != 0) {
        offer(last, nodes_[node].suffix);
      } else {
        std::fill_n(&taken_by[last + 1 - length], length, node);
      }
    }
  }
  std::vector<Match> matches;
  for (size_t at = 0; at < text.size();) {
    const Node& node = nodes_[taken_by[at]];
    if (node.length > 0) matches.push_back({at, at + node.length, node.token});
    at += std::max(node.length, 1U);
  }
  return matches;
}

}  // namespace inferlab::engine
