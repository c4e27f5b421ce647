#include "engine/text/tokenizer.h"

#include <algorithm>
#include <queue>
#include <utility>

#include "engine/names.h"

namespace inferlab::engine {
namespace {

constexpr Token kGone = -1;

uint64_t pair_key(Token left, Token right) {
  return static_cast<uint64_t>(left) << 32 | static_cast<uint32_t>(right);
}

}  // namespace

// A linked list of a piece's symbols and a queue of possible merges: n log n even for one very long piece.
struct Tokenizer::Workspace {
  struct Symbol {
    Token token;
    size_t previous, next;
  };
  struct Candidate {
    int32_t rank;
    size_t left;
    uint64_t pair;
    Token result;

    bool operator<(const Candidate& other) const {
      return std::tie(rank, left) > std::tie(other.rank, other.left);
    }
  };

  std::vector<Symbol> symbols;
  std::priority_queue<Candidate> queue;
};

Tokenizer::Tokenizer(Vocabulary vocabulary)
    : vocabulary_(std::move(vocabulary)),
      rules_(&find_named(pre_tokenizers(), vocabulary_.pre_tokenizer, "pre-tokenizer")),
      pre_tokenizer_(*rules_) {
  std::vector<std::string>& tokens = vocabulary_.tokens;
  by_bytes_.reserve(tokens.size());
  for (Token id = 0; id < std::ssize(tokens); ++id) {
    std::string& token = tokens[id];
    const int32_t kind = vocabulary_.kinds[id];
    if (token.empty() || kind == Vocabulary::kUnused) continue;
    if (kind == Vocabulary::kControl || kind == Vocabulary::kUserDefined) {
      specials_[static_cast<uint8_t>(token[0])].push_back(id);
    } else {
      token = unspell_bytes(token);
      if (token.size() == 1) byte_tokens_[static_cast<uint8_t>(token[0])] = id;
    }
    by_bytes_[token] = id;
  }
  for (std::vector<Token>& ids : specials_) {
    std::ranges::stable_sort(ids, std::greater{}, [&](Token id) { return tokens[id].size(); });
  }

  merges_.reserve(vocabulary_.merges.size());
  for (int32_t rank = 0; const std::string_view merge : vocabulary_.merges) {
    const size_t space = merge.find(' ', 1);
    if (space == std::string_view::npos) throw Error("merge {} is not a pair of tokens", rank);
    const std::string left = unspell_bytes(merge.substr(0, space));
    const std::string right = unspell_bytes(merge.substr(space + 1));
    const std::array found{by_bytes_.find(left), by_bytes_.find(right), by_bytes_.find(left + right)};
    if (std::ranges::count(found, by_bytes_.end()) == 0) {
      merges_.emplace(pair_key(found[0]->second, found[1]->second), Merge{rank, found[2]->second});
    }
    ++rank;
  }
  vocabulary_.merges = {};
}

void Tokenizer::encode_piece(std::string_view piece, Workspace& work, std::vector<Token>& out) const {
  if (const auto whole = rules_->whole_pieces_first ? by_bytes_.find(piece) : by_bytes_.end();
      whole != by_bytes_.end()) {
    return out.push_back(whole->second);
  }
  auto& symbols = work.symbols;
  symbols.clear();
  for (const unsigned char byte : piece) {
    if (const auto token = byte_tokens_[byte]) {
      symbols.push_back({*token, symbols.size() - 1, symbols.size() + 1});
    }
  }
  const auto pair_at = [&](size_t left) {
    const bool both = left < symbols.size() && symbols[left].next < symbols.size();
    return both ? pair_key(symbols[left].token, symbols[symbols[left].next].token) : pair_key(kGone, kGone);
  };
  const auto consider = [&](size_t left) {
    const auto merge = merges_.find(pair_at(left));
    if (merge != merges_.end()) {
      work.queue.push({merge->second.rank, left, merge->first, merge->second.result});
    }
  };
  for (size_t i = 0; i + 1 < symbols.size(); ++i) consider(i);
  while (!work.queue.empty()) {
    const Workspace::Candidate best = work.queue.top();
    work.queue.pop();
    if (pair_at(best.left) != best.pair) continue;  // an earlier merge took one of the two
    Workspace::Symbol& left = symbols[best.left];
    symbols[left.next].token = kGone;
    left = {best.result, left.previous, symbols[left.next].next};
    if (left.next < symbols.size()) symbols[left.next].previous = best.left;
    consider(left.previous);
    consider(best.left);
  }
  for (size_t i = 0; i < symbols.size(); i = symbols[i].next) out.push_back(symbols[i].token);
}

std::optional<Token> Tokenizer::special_at(std::string_view text) const {
  for (const Token id : specials_[static_cast<uint8_t>(text[0])]) {
    if (text.starts_with(vocabulary_.tokens[id])) return id;
  }
  return std::nullopt;
}

std::vector<Token> Tokenizer::encode(std::string_view text) const {
  std::vector<Token> out;
  if (vocabulary_.add_begin && vocabulary_.begin_of_text) out.push_back(*vocabulary_.begin_of_text);
  Workspace work;
  const PreTokenizer::Sink sink = [&](std::string_view piece) { encode_piece(piece, work, out); };
  for (size_t at = 0; at < text.size();) {
    if (const std::optional<Token> special = special_at(text.substr(at))) {
      pre_tokenizer_.split(text.substr(0, at), sink);
      out.push_back(*special);
      text.remove_prefix(std::exchange(at, 0) + vocabulary_.tokens[*special].size());
    } else {
      ++at;
    }
  }
  pre_tokenizer_.split(text, sink);
  return out;
}

std::string_view Tokenizer::piece(Token token) const {
  if (token >= std::ssize(vocabulary_.tokens)) return {};  // a model may have more rows than tokens
  const int32_t kind = vocabulary_.kinds[token];
  return kind == Vocabulary::kControl || kind == Vocabulary::kUnused ? std::string_view()
                                                                     : vocabulary_.tokens[token];
}

}  // namespace inferlab::engine
