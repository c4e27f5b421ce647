#include "engine/text/folder_tokenizer.h"

#include <nlohmann/json.hpp>

#include "ci/testing.h"
#include "engine/text/pre_tokenizer.h"
#include "engine/text/sentencepiece_model.h"
#include "engine/text/testing.h"
#include "engine/text/tokenizer.h"

namespace inferlab::engine {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Files = std::map<std::string, std::string_view>;

Metadata read(const Files& files, size_t size) {
  const TempFolder folder;
  for (const auto& [name, content] : files) folder.write(name, content);
  Metadata metadata;
  read_folder_tokenizer(folder.path, size, metadata);
  return metadata;
}

TEST(FolderTokenizer, ReadsByteLevelBpe) {
  const Vocabulary v = read_vocabulary(read({{"tokenizer.json", kByteLevelJson},
                                             {"tokenizer.model", "in tiktoken's format"},
                                             {"config.json", R"({"eos_token_id": 4, "pad_token_id": -1})"}},
                                            7));
  EXPECT_EQ(v.pre_tokenizer, "smollm");
  EXPECT_THAT(v.kinds, ElementsAre(1, 1, 1, 3, 3, 4, 5));
  EXPECT_EQ(v.tokens[6], "[PAD6]");
  EXPECT_EQ(v.end_of_text, 4);
  EXPECT_EQ(v.padding, std::nullopt);
  EXPECT_THAT(Tokenizer(v).encode("bab<b>"), ElementsAre(3, 1, 2, 5));
}

TEST(FolderTokenizer, TellsLlama3FromOthersWithItsPattern) {
  auto file = nlohmann::json::parse(kByteLevelJson);
  file["pre_tokenizer"]["pretokenizers"] = {
      {{"type", "Split"},
       {"behavior", "Isolated"},
       {"pattern", {{"Regex", find_pre_tokenizer("dbrx").patterns[0]}}}},
      {{"type", "ByteLevel"}, {"use_regex", false}}};
  file["model"]["vocab"]["ba"] = 6;
  file.erase("post_processor");
  const auto encode = [&](bool ignore_merges) {
    file["model"]["ignore_merges"] = ignore_merges;
    const std::string text = file.dump();
    const Files files{{"tokenizer.json", text}, {"config.json", R"({"bos_token_id": 3})"}};
    return Tokenizer(read_vocabulary(read(files, 7))).encode("ba");
  };
  EXPECT_THAT(encode(true), ElementsAre(3, 6));
  EXPECT_THAT(encode(false), ElementsAre(1, 0));
}

TEST(FolderTokenizer, TakesSentencePieceScoresFromTheMerges) {
  const Tokenizer tokenizer(read_vocabulary(
      read({{"tokenizer.json", kSentencePieceJson}, {"tokenizer_config.json", R"({"add_bos_token": false})"}},
           8)));
  EXPECT_THAT(tokenizer.encode("ab a\nz  "), ElementsAre(2, 6, 5, 1, 0, 7));
}

TEST(FolderTokenizer, ReadsASentencePieceModelAndItsAddedTokens) {
  const std::string model = small_sentencepiece_model();
  const Vocabulary v = read_vocabulary(read({{"tokenizer.model", model},
                                             {"added_tokens.json", R"({"<new>": 267, "<image>": 269})"},
                                             {"tokenizer_config.json",
                                              "\xef\xbb\xbf"
                                              R"({"add_prefix_space": false, "eos_token": {"content": "<u>"},
          "added_tokens_decoder": {"266": {"content": "<u>", "special": true}}})"}},
                                            269));
  EXPECT_THAT(std::span(v.kinds).last(4), ElementsAre(3, 3, 4, 5));
  EXPECT_THAT(std::span(v.scores).last(4), ElementsAre(-5, -1000, -1000, -10000));
  EXPECT_EQ(v.end_of_text, 266);
  EXPECT_THAT(Tokenizer(v).encode("b a<new>"), ElementsAre(264, 258, 260, 267));
}

TEST(FolderTokenizer, KeepsChatTemplates) {
  EXPECT_EQ(read({{"tokenizer.json", kByteLevelJson}, {"chat_template.jinja", "\xef\xbb\xbfx\r\ny"}}, 6)
                .text("tokenizer.chat_template"),
            "x\ny");
  const Metadata metadata = read(
      {{"tokenizer.json", kByteLevelJson},
       {"tokenizer_config.json",
        R"({"chat_template": [{"name": "default", "template": "x"}, {"name": "tool use", "template": "y"}]})"}},
      6);
  EXPECT_EQ(metadata.text("tokenizer.chat_template"), "x");
  EXPECT_EQ(metadata.text("tokenizer.chat_template.tool_use"), "y");
  const auto error = [](size_t count, const std::string& name) {
    const nlohmann::json choice{{"name", name}, {"template", "x"}};
    const std::string settings = nlohmann::json{{"chat_template", std::vector(count, choice)}}.dump();
    return error_from(
        [&] { read({{"tokenizer.json", kByteLevelJson}, {"tokenizer_config.json", settings}}, 6); });
  };
  EXPECT_THAT(error(257, "a"), HasSubstr("more than 256 chat templates"));
  EXPECT_THAT(error(1, std::string(256, 'a')), HasSubstr("name is 256 bytes long"));
}

TEST(FolderTokenizer, RefusesWhatWouldGiveOtherIds) {
  const auto error = [](std::string_view base, const char* patch) {
    auto file = nlohmann::json::parse(base);
    file.merge_patch(nlohmann::json::parse(patch));
    return error_from([&] { read({{"tokenizer.json", file.dump()}}, 8); });
  };
  EXPECT_THAT(error(kByteLevelJson, R"({"normalizer": {"type": "Lowercase"}})"),
              HasSubstr("tokenizer.json: this normalizer"));
  EXPECT_THAT(error(kByteLevelJson, R"({"model": {"vocab": {"c": 8}}})"), HasSubstr("token 8 lies outside"));
  EXPECT_THAT(error(kByteLevelJson, R"({"model": {"vocab": {"c": 1e99}}})"), HasSubstr("whole number"));
  EXPECT_THAT(error(kSentencePieceJson, R"({"pre_tokenizer": {"type": "Whitespace"}})"),
              HasSubstr("Whitespace"));
  EXPECT_THAT(error(kSentencePieceJson, R"({"model": {"merges": null}})"), HasSubstr("only BPE"));
  EXPECT_THAT(error_from([] { read({}, 8); }), HasSubstr("neither tokenizer.json nor tokenizer.model"));
  const std::string model = small_sentencepiece_model();
  EXPECT_THAT(error_from([&] { read({{"tokenizer.model", model + "\x12\x02\x18\x01"}}, 300); }),
              HasSubstr("BPE type"));
  EXPECT_THAT(error_from([&] { read({{"tokenizer.model", model + "\x1a\x03\x12\x01x"}}, 300); }),
              HasSubstr("normalise"));
  EXPECT_THAT(error_from([&] { read({{"tokenizer.model", model}}, 8); }),
              HasSubstr("tokenizer.model: its 267 tokens"));
}

RC_GTEST_PROP(SentencePieceModel, EveryTruncationIsRefused, ()) {
  const std::string model = small_sentencepiece_model();
  RC_ASSERT_THROWS_AS(parse_sentencepiece_model(model.substr(0, *rc::gen::inRange<size_t>(0, model.size()))),
                      std::runtime_error);
}

}  // namespace
}  // namespace inferlab::engine
