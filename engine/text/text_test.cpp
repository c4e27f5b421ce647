
#include <cmath>

#include "ci/testing.h"
#include "engine/text/sampler.h"
#include "engine/text/tokenizer.h"

namespace inferlab::engine {
namespace {

using testing::ElementsAre;

// Bytes are tokens 0-255. Then "bc", "ab", "aa", "abc", " a", and two special tokens.
Vocabulary small_vocabulary(const std::string& pre_tokenizer) {
  Vocabulary v;
  v.pre_tokenizer = pre_tokenizer;
  for (int byte = 0; byte < 256; ++byte) {
    v.tokens.push_back(spell_bytes(std::string(1, static_cast<char>(byte))));
  }
  v.tokens.insert(v.tokens.end(), {"bc", "ab", "aa", "abc", "Ġa"});
  v.merges = {"b c", "a b", "a a", "ab c", "Ġ a"};
  v.kinds.assign(v.tokens.size(), Vocabulary::kNormal);
  v.tokens.insert(v.tokens.end(), {"<|end|>", "<|end|>!"});
  v.kinds.insert(v.kinds.end(), {Vocabulary::kControl, Vocabulary::kUserDefined});
  v.begin_of_text = v.end_of_text = 261;
  return v;
}

std::vector<std::string> pieces(size_t rules, std::string_view text) {
  std::vector<std::string> out;
  PreTokenizer(pre_tokenizers()[rules]).split(text, [&](std::string_view piece) { out.emplace_back(piece); });
  return out;
}

TEST(PreTokenizer, SplitsAsEachFamilyDoes) {
  const std::string text = "I'M  né 1234!\n\nit's";
  EXPECT_THAT(pieces(0, text), ElementsAre("I", "'", "M", " ", " né", " 1234", "!", "\n", "\n", "it", "'s"));
  EXPECT_THAT(pieces(1, "a 12"), ElementsAre("a", " ", "1", "2"));
  EXPECT_THAT(pieces(2, text), ElementsAre("I", "'M", " ", " né", " ", "123", "4", "!\n\n", "it", "'s"));
}

TEST(Tokenizer, MergesByRankAndThenFromTheLeft) {
  const Tokenizer tokenizer(small_vocabulary("gpt-2"));
  EXPECT_THAT(tokenizer.encode("abc"), ElementsAre('a', 256));
  EXPECT_THAT(tokenizer.encode("aaa a"), ElementsAre(258, 'a', 260));
  EXPECT_THAT(Tokenizer(small_vocabulary("llama-bpe")).encode("abc"), ElementsAre(259));
  EXPECT_EQ(tokenizer.encode(std::string(200'000, 'a')), std::vector<Token>(100'000, 258));
}

TEST(Tokenizer, HandlesSpecialTokens) {
  Vocabulary vocabulary = small_vocabulary("gpt-2");
  vocabulary.add_begin = true;
  Metadata metadata;
  write_vocabulary(vocabulary, metadata);
  const Tokenizer tokenizer(read_vocabulary(metadata));
  EXPECT_THAT(tokenizer.encode("a<|end|>b<|end|>!"), ElementsAre(261, 'a', 261, 'b', 262));
  EXPECT_EQ(tokenizer.piece(261), "");
  EXPECT_EQ(tokenizer.piece(262), "<|end|>!");
  EXPECT_TRUE(tokenizer.ends_generation(261));
  EXPECT_THAT(error_from([] { return Tokenizer(small_vocabulary("tekken")); }), testing::HasSubstr("tekken"));
}

RC_GTEST_PROP(Tokenizer, AnyBytesSurviveARoundTrip, (const std::vector<std::string>& parts)) {
  std::string text;
  for (const std::string& part : parts) {
    text += part + *rc::gen::element<std::string>("abc", " aa", "\n ", "é", "12");
  }
  const Tokenizer tokenizer(small_vocabulary(*rc::gen::element<std::string>("gpt-2", "smollm", "llama-bpe")));
  std::string decoded;
  for (const Token token : tokenizer.encode(text)) decoded += tokenizer.piece(token);
  RC_ASSERT(decoded == text);
}

std::vector<double> shares(const SamplerOptions& options) {
  const std::vector<float> logits{std::log(0.1F), std::log(0.4F), std::log(0.2F), std::log(0.3F)};
  Sampler sampler(options, logits.size());
  std::vector<double> counts(logits.size());
  for (int i = 0; i < 20'000; ++i) counts[sampler.sample(logits)] += 1.0 / 20'000;
  return counts;
}

TEST(Sampler, DrawsFromTheTruncatedDistribution) {
  const auto near = [](const std::vector<double>& want) {
    return testing::Pointwise(testing::DoubleNear(0.012), want);
  };
  EXPECT_THAT(shares({1, 0, 1, 1}), near({0.1, 0.4, 0.2, 0.3}));
  EXPECT_THAT(shares({0, 0, 1, 1}), near({0, 1, 0, 0}));
  EXPECT_THAT(shares({1, 2, 1, 1}), near({0, 4.0 / 7, 0, 3.0 / 7}));
  EXPECT_THAT(shares({1, 0, 0.75F, 1}), near({0, 4.0 / 9, 2.0 / 9, 3.0 / 9}));
  EXPECT_THAT(shares({1, 0, 0, 1}), near({0, 1, 0, 0}));
  EXPECT_THAT(shares({0.5F, 0, 1, 1}), near({1.0 / 30, 16.0 / 30, 4.0 / 30, 9.0 / 30}));
}

TEST(Sampler, FollowsItsSeedAndRefusesNaN) {
  EXPECT_EQ(shares({1, 3, 0.9F, 5}), shares({1, 3, 0.9F, 5}));
  EXPECT_NE(shares({1, 3, 0.9F, 5}), shares({1, 3, 0.9F, 6}));
  EXPECT_THAT(error_from([] { Sampler({}, 2).sample(std::array{1.0F, NAN}); }),
              testing::HasSubstr("not finite"));
}

}  // namespace
}  // namespace inferlab::engine
