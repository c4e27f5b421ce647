#include "engine/text/tokenizer.h"

#include <fmt/ranges.h>

#include <numeric>

#include "ci/testing.h"
#include "engine/text/pre_tokenizer.h"
#include "engine/text/special_matcher.h"
#include "engine/text/testing.h"
#include "engine/text/utf8.h"

namespace inferlab::engine {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr EncodeOptions kBare{.add_special = false};

std::vector<std::string> words(std::string_view rules, std::string_view text) {
  std::vector<std::string> out;
  PreTokenizer(find_pre_tokenizer(rules)).split(text, [&](std::string_view word) { out.emplace_back(word); });
  return out;
}

Metadata written(const Vocabulary& vocabulary) {
  Metadata metadata;
  write_vocabulary(vocabulary, metadata);
  return metadata;
}

rc::Gen<std::string> text_of(std::vector<std::string> parts) {
  return rc::gen::map(rc::gen::container<std::vector<std::string>>(rc::gen::elementOf(std::move(parts))),
                      [](const auto& list) { return fmt::format("{}", fmt::join(list, "")); });
}

TEST(PreTokenizer, SplitsAsEachFamilyDoes) {
  const std::string text = "I'M  né 1234!\n\nit's";
  EXPECT_THAT(words("gpt-2", text),
              ElementsAre("I", "'", "M", " ", " né", " 1234", "!", "\n", "\n", "it", "'s"));
  EXPECT_THAT(words("smollm", "a 12"), ElementsAre("a", " ", "1", "2"));
  EXPECT_THAT(words("llama3", text),
              ElementsAre("I", "'M", " ", " né", " ", "123", "4", "!\n\n", "it", "'s"));
  EXPECT_THAT(words("qwen2", "I'Mm 12"), ElementsAre("I", "'M", "m", " ", "1", "2"));
  EXPECT_THAT(words("tekken", "getHTTPCode's!\n/"), ElementsAre("get", "HTTPCode", "'s", "!\n/"));
}

TEST(PreTokenizer, MendsTextAsLlamaCppDoes) {
  EXPECT_THAT(words("gpt-2", "x\xe2\x82y\xc1\xa1\xed\xa0\x80\xf7\xbf\xbf\xbf"),
              ElementsAre("x", "\ufffd\ufffd", "ya", "\xed\xa0\x80\ufffd\ufffd\ufffd\ufffd"));
}

TEST(Tokenizer, MergesByRankAndThenFromTheLeft) {
  const Tokenizer tokenizer(small_byte_level("gpt-2"));
  EXPECT_THAT(tokenizer.encode("abc"), ElementsAre('a', 256));
  EXPECT_THAT(tokenizer.encode("aaa a"), ElementsAre(258, 'a', 260));
  EXPECT_THAT(Tokenizer(small_byte_level("llama-bpe")).encode("abc"), ElementsAre(259));
}

TEST(Tokenizer, SentencePieceMergesByScoreAndFallsBackToBytes) {
  Metadata metadata = written(small_sentencepiece());
  const Tokenizer tokenizer(read_vocabulary(metadata));
  EXPECT_THAT(tokenizer.encode("ab aaa"), ElementsAre(264, 256, 259, 260, 261));
  EXPECT_THAT(tokenizer.encode("ébé", kBare), ElementsAre(256, 263, 0xc3, 0xa9));
  EXPECT_THAT(tokenizer.encode("</s>b", kBare), ElementsAre(265, 256, 258));
  EXPECT_THAT(tokenizer.encode(""), ElementsAre(264));
  EXPECT_EQ(tokenizer.piece(260) + tokenizer.piece('\n') + tokenizer.piece(265), " a\n");
  metadata.set_flag("tokenizer.ggml.add_space_prefix", false);
  metadata.set_flag("tokenizer.ggml.add_eos_token", true);
  EXPECT_THAT(Tokenizer(read_vocabulary(metadata)).encode("b"), ElementsAre(264, 258, 265));
}

TEST(Tokenizer, TakesWordsOfAnyLength) {
  for (const PreTokenizerRules& rules : pre_tokenizers()) {
    const Tokenizer tokenizer(small_byte_level(std::string(rules.names[0])));
    EXPECT_EQ(tokenizer.encode(std::string(100'000, 'a')), std::vector<Token>(50'000, 258));
    EXPECT_EQ(tokenizer.encode(std::string(100'000, ' ')), std::vector<Token>(100'000, ' '));
  }
  EXPECT_EQ(Tokenizer(small_sentencepiece()).encode(std::string(99'999, ' '), kBare),
            std::vector<Token>(50'000, 262));
}

TEST(Tokenizer, HandlesSpecialTokens) {
  Vocabulary vocabulary = small_byte_level("gpt-2");
  vocabulary.add_begin = true;
  const Tokenizer tokenizer(read_vocabulary(written(vocabulary)));
  EXPECT_THAT(tokenizer.encode("a<|x|>b<|x|>!"), ElementsAre(261, 'a', 261, 'b', 262));
  EXPECT_THAT(tokenizer.encode("<|x|><|x|>!", {false, false}), ElementsAre('<', '|', 'x', '|', '>', 262));
  EXPECT_EQ(tokenizer.piece(261) + tokenizer.piece(263) + tokenizer.piece(-1), "");
  EXPECT_EQ(tokenizer.piece(262), "<|x|>!");
}

TEST(Tokenizer, FindsTheEndsOfGenerationByKeyAndByName) {
  Vocabulary vocabulary = small_byte_level("gpt-2");
  vocabulary.tokens.insert(vocabulary.tokens.end(),
                           {"<end_of_turn>", "<|fim_pad|>", "<|fim_prefix|>", "<|file_sep|>"});
  vocabulary.kinds.resize(267, Vocabulary::kNormal);
  Metadata metadata = written(vocabulary);
  metadata.set_count("tokenizer.ggml.eot_token_id", 7);
  metadata.set_count("tokenizer.ggml.fim_sep_token_id", 8);
  metadata.set_count("tokenizer.ggml.padding_token_id", UINT32_MAX);
  const Tokenizer tokenizer(read_vocabulary(metadata));
  std::vector<Token> ends;
  for (Token id = 0; id < 267; ++id) {
    if (tokenizer.ends_generation(id)) ends.push_back(id);
  }
  EXPECT_THAT(ends, ElementsAre(7, 8, 261, 263, 264));
  EXPECT_THAT(tokenizer.encode("<end_of_turn><|fim_prefix|>"), ElementsAre(263, 265));
}

TEST(Tokenizer, SomeModelsSpecialTokensSwallowBlanks) {
  for (const int32_t kind : {Vocabulary::kUserDefined, Vocabulary::kControl, Vocabulary::kUnknown}) {
    Vocabulary vocabulary = small_sentencepiece();
    vocabulary.kinds[266] = kind;
    Metadata metadata = written(vocabulary);
    metadata.set_text("general.name", "Phi-3 mini");
    EXPECT_THAT(Tokenizer(read_vocabulary(metadata)).encode("<u>\n a<s>\n", kBare),
                ElementsAre(266, 260, 264, 256, '\n'));
  }
}

TEST(Tokenizer, ParsesListsOfIds) {
  const Tokenizer tokenizer(small_sentencepiece());
  EXPECT_THAT(tokenizer.parse_ids("[0, 266]\r\n7"), ElementsAre(0, 266, 7));
  EXPECT_THAT(tokenizer.parse_ids("[]\n"), ElementsAre());
  for (const char* bad : {"267", "-1", "1.5", "x", "99999999999"}) {
    EXPECT_THAT(error_from([&] { return tokenizer.parse_ids(bad); }), HasSubstr(bad));
  }
}

TEST(Tokenizer, RefusesWhatItCannotUse) {
  const auto error = [](Vocabulary vocabulary, const auto& change) {
    change(vocabulary);
    return error_from([&] { return Tokenizer(read_vocabulary(written(vocabulary))); });
  };
  const Vocabulary bpe = small_byte_level("gpt-2");
  EXPECT_THAT(error(bpe, [](auto& v) { v.pre_tokenizer = "bloom"; }), HasSubstr("the bloom pre-tokenizer"));
  EXPECT_THAT(error(bpe, [](auto& v) { v.pre_tokenizer = ""; }), HasSubstr("convert the model again"));
  EXPECT_THAT(error(bpe, [](auto& v) { v.merges[0] = "ab"; }), HasSubstr("not a pair"));
  EXPECT_THAT(error(bpe, [](auto& v) { v.kinds.pop_back(); }), HasSubstr("263 tokens have 262 types"));
  EXPECT_THAT(error(bpe, [](auto& v) { v.kinds[9] = Vocabulary::kByte; }),
              HasSubstr("token 9 stands for a byte"));
  EXPECT_THAT(error(bpe, [](auto& v) { v.tokens[9].resize(5000); }), HasSubstr("5000 bytes long"));
  EXPECT_THAT(error(small_sentencepiece(), [](auto& v) { v.scores.pop_back(); }), HasSubstr("266 scores"));
  const auto crowd = [](Vocabulary& v) {
    v.tokens.resize(1000, std::string(4000, 'x'));
    v.kinds.resize(1000, Vocabulary::kControl);
  };
  EXPECT_THAT(error(bpe, crowd), HasSubstr("the limit is 2 MiB"));
}

RC_GTEST_PROP(Tokenizer, TextSurvivesARoundTrip, (const std::string& bytes)) {
  const std::string text =
      *text_of({"a", "b", "c", " ", "\n", "é", "12", "<s>", "<u>", "<|x|>", "!", "🙂"}) + ' ' + bytes;
  const Tokenizer byte_level(small_byte_level(std::string((*rc::gen::elementOf(pre_tokenizers())).names[0])));
  RC_ASSERT(byte_level.decode(byte_level.encode(text)) == mend_utf8(text));
  const Tokenizer sentencepiece(small_sentencepiece());
  const std::string mended = replace_all(mend_utf8(text), kSpaceMark, " ");
  RC_ASSERT(sentencepiece.decode(sentencepiece.encode(mended, kBare)) == mended);
}

RC_GTEST_PROP(SpecialMatcher, AgreesWithASearchForEachTokenInTurn, ()) {
  const auto short_text = rc::gen::resize(5, rc::gen::nonEmpty(text_of({"a", "b"})));
  const auto tokens = *rc::gen::resize(8, rc::gen::unique<std::vector<std::string>>(short_text));
  const std::string text = *text_of({"a", "b", "aa", "c"});
  std::vector<Token> ids(tokens.size());
  std::iota(ids.begin(), ids.end(), 0);

  std::map<size_t, Token> expected;
  std::string rest = text;
  for (size_t length = 9; length > 0; --length) {
    for (size_t at = 0; at + length <= rest.size(); ++at) {
      const auto found = std::ranges::find(tokens, rest.substr(at, length));
      if (found == tokens.end()) continue;
      expected[at] = static_cast<Token>(found - tokens.begin());
      rest.replace(at, length, length, '-');
    }
  }
  std::map<size_t, Token> found;
  for (const auto& match : SpecialMatcher(tokens, ids).find(text)) found[match.begin] = match.token;
  RC_ASSERT(found == expected);
}

}  // namespace
}  // namespace inferlab::engine
