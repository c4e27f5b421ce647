#include <sys/resource.h>

#include "ci/testing.h"
#include "engine/files/metadata.h"
#include "engine/fuzz/json_mutation.h"
#include "engine/fuzz/target.h"
#include "engine/names.h"

namespace inferlab::engine::fuzz {
namespace {

using testing::HasSubstr;

std::string refusal(std::string_view target, std::string_view input) {
  const TempFolder folder;
  return run(find_named(targets(), target, "target"), input, folder.path).value_or("accepted");
}

std::string bytes(const auto&... parts) {
  std::string out;
  (append(out, parts), ...);
  return out;
}

std::string gguf(uint64_t tensors, uint64_t keys, const std::string& rest = "") {
  return std::string("GGUF") + bytes(3U, tensors, keys).append(rest);
}

constexpr uint32_t kString = 8;
constexpr uint32_t kArray = 9;

class EachTarget : public testing::TestWithParam<std::string> {
 protected:
  const Target& target_ = find_named(targets(), GetParam(), "target");
  TempFolder folder_;
  std::vector<std::string> seeds_ = target_.seeds(folder_.path);
};

INSTANTIATE_TEST_SUITE_P(Fuzz, EachTarget, testing::ValuesIn(names_of(targets())));

TEST_P(EachTarget, AcceptsItsSeeds) {
  ASSERT_FALSE(seeds_.empty());
  for (const std::string& seed : seeds_) EXPECT_EQ(run(target_, seed, folder_.path), std::nullopt);
}

TEST_P(EachTarget, ReadsOrRefusesDamagedSeeds) {
  EXPECT_TRUE(rc::check([&] {
    const std::string seed = *rc::gen::elementOf(seeds_);
    std::string input = mutate_json(seed, *rc::gen::arbitrary<uint64_t>());
    const auto place = rc::gen::resize(rc::kNominalSize, rc::gen::inRange<size_t>(0, input.size()));
    if (input == seed) input[*place] = *rc::gen::arbitrary<char>();
    run(target_, input, folder_.path);  // which throws if the refusal is no proper one
  }));
}

TEST(Refusal, QuotesNamesHarmlessly) {
  const auto of_key = [](std::string_view key) { return refusal("gguf", gguf(0, 1, bytes(key, 99U))); };
  EXPECT_THAT(of_key({"\x1b[2J\n\0", 6}),
              HasSubstr(R"(key \x1b[2J\x0a\x00 has a value of unsupported type)"));
  EXPECT_THAT(of_key(std::string(60'000, 'k')),
              testing::AllOf(testing::SizeIs(testing::Lt(3000)), testing::EndsWith("unsupported type 99")));
}

// Expects a refusal in a process whose address space may grow by only so much.
void expect_refusal(size_t megabytes, std::string_view target, const std::string& input,
                    const char* message) {
  const auto capped = [&] {
    size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlim_t cap = pages * getpagesize() + (megabytes << 20);
    const rlimit limit{cap, cap};
    if (setrlimit(RLIMIT_AS, &limit) == 0) std::fputs(refusal(target, input).c_str(), stderr);
    _exit(0);
  };
  EXPECT_EXIT(capped(), testing::ExitedWithCode(0), message) << megabytes << " MiB";
}

std::string json_members(size_t count) {
  std::string text = "{";
  for (size_t i = 1; i < count; ++i) text += fmt::format(R"("{:x}":"",)", i);
  return text + R"("":""})";
}

class UnderAMemoryCap : public testing::Test {
  void SetUp() override {
    GTEST_FLAG_SET(death_test_style, "threadsafe");  // a new process, without the heap that other tests freed
#ifdef __SANITIZE_ADDRESS__
    GTEST_SKIP() << "AddressSanitizer reserves its heap in advance";
#endif
  }
};

TEST_F(UnderAMemoryCap, FalseSizesAreRefusedForWhatTheyAre) {
  for (const uint64_t size : {uint64_t{1} << 21, uint64_t{1} << 32, uint64_t{1} << 63, UINT64_MAX}) {
    expect_refusal(4, "gguf", gguf(size, 0), "it claims");
    expect_refusal(4, "gguf", gguf(0, size), "it claims");
    expect_refusal(4, "gguf", gguf(0, 1, bytes(size)), "truncated");
    expect_refusal(4, "gguf", gguf(0, 1, bytes("k", kString, size)), "truncated");
    expect_refusal(4, "gguf", gguf(0, 1, bytes("k", kArray, kString, size)), "truncated|claims");
    expect_refusal(4, "gguf", gguf(1, 0, bytes("t", 1U, size, 0U, uint64_t{0})), "truncated|impossible size");
    expect_refusal(4, "gguf", gguf(1, 0, bytes("t", 0U, 0U, size)), "truncated|not aligned");
    expect_refusal(4, "safetensors", bytes(size) + "{}", "truncated");
    const std::string tensor =
        fmt::format(R"({{"t":{{"dtype":"F16","shape":[{}],"data_offsets":[0,2]}}}})", size);
    expect_refusal(4, "safetensors", bytes(tensor), "truncated|impossible size");
    const std::string model = R"({{"model":{{"byte_fallback":true,"merges":[],"vocab":{{"a":{}}}}}}})";
    expect_refusal(4, "tokenizer-json", fmt::format(fmt::runtime(model), size), "lies outside");
  }
  expect_refusal(4, "tokenizer-model", "\x0a\xff\xff\xff\xff\x7f", "damaged");
}

TEST_F(UnderAMemoryCap, FilesPastALimitAreRefusedBeforeTheyAreBuilt) {
  expect_refusal(4, "tokenizer-json", std::string(100'000, '['), "nested more than 64");
  expect_refusal(32, "safetensors", bytes(json_members(1'100'000)), "more than 1048576 values");
  const uint64_t count = 1'100'000;
  const std::string keys =
      bytes("tokenizer.ggml.model", kString, "gpt2", "tokenizer.ggml.tokens", kArray, kString, count);
  expect_refusal(48, "vocabulary", gguf(0, 2, keys + std::string(8 * count, '\0')), "1100000 tokens");
}

TEST_F(UnderAMemoryCap, LargeJsonNeverAborts) {
  const std::string text = json_members(100'000).insert(1, R"("model_type":"llama",)");
  expect_refusal(4, "settings", text, "config.json: there is not enough memory");
  for (size_t megabytes = 6; megabytes < 64; megabytes += 3) {
    expect_refusal(megabytes, "settings", text, "not enough memory|num_hidden_layers or n_layer is missing");
  }
  expect_refusal(64, "settings", text, "num_hidden_layers or n_layer is missing");
}

}  // namespace
}  // namespace inferlab::engine::fuzz
