#include "engine/text/tokenizer.h"

#include <charconv>

#include "engine/error.h"
#include "engine/text/encoder.h"
#include "engine/text/special_matcher.h"
#include "engine/text/utf8.h"

namespace inferlab::engine {
namespace {

// Offsets take 32 bits, and a byte may be spelled with three.
constexpr size_t kLongestText = size_t{1} << 30;
constexpr std::string_view kBlanks = " \t\n\v\f\r";

std::unique_ptr<SpecialMatcher> matcher(const Vocabulary& vocabulary, bool (*wanted)(int32_t kind)) {
  std::vector<Token> ids;
  for (Token id = 0; id < std::ssize(vocabulary.kinds); ++id) {
    if (wanted(vocabulary.kinds[id])) ids.push_back(id);
  }
  return std::make_unique<SpecialMatcher>(vocabulary.tokens, std::move(ids));
}

}  // namespace

Tokenizer::Tokenizer(Vocabulary vocabulary) : vocabulary_(std::move(vocabulary)) {
  validate(vocabulary_);
  all_special_ = matcher(vocabulary_, is_special);
  user_defined_ = matcher(vocabulary_, [](int32_t kind) { return kind == Vocabulary::kUserDefined; });
  encoder_ = vocabulary_.sentencepiece ? sentencepiece_encoder(vocabulary_) : byte_level_encoder(vocabulary_);
  vocabulary_.merges = std::vector<std::string>();
}

Tokenizer::~Tokenizer() = default;

std::vector<Token> Tokenizer::encode(std::string_view text, EncodeOptions options) const {
  if (text.size() > kLongestText)
    throw Error("the text is {} bytes long, and the limit is 1 GiB", text.size());
  std::vector<Token> out;
  if (options.add_special && added_begin()) out.push_back(*added_begin());
  Merger merger;
  SpecialMatcher::Match last{0, 0, kNoToken};
  const auto encode_up_to = [&](const SpecialMatcher::Match& next) {
    std::string_view plain = text.substr(last.end, next.begin - last.end);
    if (vocabulary_.trim_after.contains(last.token)) {
      plain.remove_prefix(std::min(plain.find_first_not_of(kBlanks), plain.size()));
    }
    if (vocabulary_.trim_before.contains(next.token))
      plain = plain.substr(0, plain.find_last_not_of(kBlanks) + 1);
    if (!plain.empty()) encoder_->encode(plain, merger, out);
    last = next;
  };
  for (const SpecialMatcher::Match& match :
       (options.parse_special ? all_special_ : user_defined_)->find(text)) {
    encode_up_to(match);
    out.push_back(match.token);
  }
  encode_up_to({text.size(), text.size(), kNoToken});
  if (options.add_special && vocabulary_.add_end && vocabulary_.end_of_text)
    out.push_back(*vocabulary_.end_of_text);
  return out;
}

// A model may have more rows than its vocabulary has tokens.
int32_t Tokenizer::kind(Token token) const {
  return token >= 0 && token < std::ssize(vocabulary_.kinds) ? vocabulary_.kinds[token] : Vocabulary::kUnused;
}

std::string Tokenizer::piece(Token token) const {
  switch (kind(token)) {
    case Vocabulary::kNormal:
      return vocabulary_.sentencepiece ? replace_all(vocabulary_.tokens[token], kSpaceMark, " ")
                                       : unspell_bytes(vocabulary_.tokens[token]);
    case Vocabulary::kByte:
      return std::string(1, static_cast<char>(*byte_of_token(vocabulary_.tokens[token])));
    case Vocabulary::kUserDefined:
      return vocabulary_.tokens[token];
    default:
      return {};
  }
}

std::vector<Token> Tokenizer::parse_ids(std::string_view list) const {
  constexpr std::string_view kBetween = "[], \t\r\n";
  std::vector<Token> ids;
  for (size_t at = 0; (at = list.find_first_not_of(kBetween, at)) != std::string_view::npos;) {
    const std::string_view word = list.substr(at, list.find_first_of(kBetween, at) - at);
    Token id = kNoToken;
    const char* end = word.data() + word.size();
    if (std::from_chars(end - word.size(), end, id).ptr != end || id < 0 ||
        id >= std::ssize(vocabulary_.tokens)) {
      throw Error("\"{}\" is not the id of one of the {} tokens", word.substr(0, 40),
                  vocabulary_.tokens.size());
    }
    ids.push_back(id);
    at += word.size();
  }
  return ids;
}

std::string Tokenizer::decode(std::span<const Token> tokens) const {
  std::string text;
  bool opens_plain_text = true;
  for (const Token token : tokens) {
    const bool special = is_special(kind(token));
    const std::string bytes = special ? vocabulary_.tokens[token] : piece(token);
    const bool prefixed =
        vocabulary_.add_space_prefix && opens_plain_text && !special && bytes.starts_with(' ');
    text.append(bytes, prefixed ? 1 : 0);
    opens_plain_text = special;
  }
  return text;
}

}  // namespace inferlab::engine
