#include "engine/convert/convert.h"

#include <nlohmann/json.hpp>

#include "ci/testing.h"
#include "engine/convert/cache.h"
#include "engine/convert/synth.h"
#include "engine/text/tokenizer.h"

namespace inferlab::engine {
namespace {

using nlohmann::json;
using testing::ElementsAre;
using testing::HasSubstr;

// One layer, with each value equal to the number of its row.
void write_hugging_face(const TempFolder& folder, const json& config_changes = json::object(),
                        float scale = 1) {
  json config = json::parse(R"({"model_type": "llama", "num_hidden_layers": 1, "hidden_size": 32,
      "intermediate_size": 64, "num_attention_heads": 8, "num_key_value_heads": 2, "vocab_size": 5,
      "max_position_embeddings": 99, "rms_norm_eps": 1e-6, "rope_scaling": null, "tie_word_embeddings": true})");
  config.merge_patch(config_changes);
  folder.write("config.json", config.dump());
  folder.write("tokenizer.json", R"({"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
      "added_tokens": [{"id": 3, "content": "</s>", "special": true}],
      "model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]}})");
  folder.write("tokenizer_config.json", R"({"eos_token": {"content": "</s>"}, "bos_token": null})");
  json header;
  std::string data;
  for (const TensorSpec& spec : tensor_specs({1, 32, 64, 8, 2, 4, 5, 99, 1e4F, 1e-6F, true})) {
    const size_t begin = data.size();
    for (size_t r = 0; r < spec.rows; ++r) {
      for (size_t c = 0; c < spec.cols; ++c) append(data, scale * static_cast<float>(r));
    }
    header[spec.hugging_face_name] = {
        {"dtype", "F32"}, {"shape", {spec.rows, spec.cols}}, {"data_offsets", {begin, data.size()}}};
  }
  std::string file;
  append(file, header.dump() + " ");
  folder.write("model.safetensors", file + data);
}

Gguf converted(const TempFolder& folder, std::string_view type) {
  convert(read_source(folder.path), find_mix(type), folder / "out.gguf", 2);
  return read_gguf(folder / "out.gguf");
}

std::vector<float> values(const kernels::Matrix& m, size_t stride) {
  std::vector<float> all(m.rows * m.cols);
  m.format->decode(m.data, all);
  std::vector<float> picked;
  for (size_t i = 0; i < all.size(); i += stride) picked.push_back(all[i]);
  return picked;
}

TEST(Convert, ReadsAHuggingFaceFolder) {
  const TempFolder folder;
  write_hugging_face(folder, {{"rope_parameters", {{"rope_theta", 500}}}});
  const Gguf gguf = converted(folder, "F16");
  EXPECT_EQ(read_config(gguf).rope_base, 500);
  EXPECT_THAT(values(gguf.tensors.at("blk.0.attn_k.weight"), 32), ElementsAre(0, 2, 1, 3, 4, 6, 5, 7));
  EXPECT_THAT(values(gguf.tensors.at("blk.0.attn_v.weight"), 32), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
  const Tokenizer tokenizer(read_vocabulary(gguf.metadata));
  EXPECT_THAT(tokenizer.encode("bab</s>"), ElementsAre(1, 2, 3));
  EXPECT_TRUE(tokenizer.ends_generation(3));
}

TEST(Convert, WritesLlama3RopeFactors) {
  const TempFolder folder;
  write_hugging_face(folder, json::parse(R"({"rope_scaling": {"rope_type": "llama3", "factor": 8,
      "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 64}})"));
  EXPECT_THAT(values(converted(folder, "f32").tensors.at("rope_freqs.weight"), 1), ElementsAre(1, 8));
}

TEST(Convert, NamesWhatItCannotConvert) {
  const TempFolder folder;
  const auto error = [&](const json& changes, float scale = 1) {
    write_hugging_face(folder, changes, scale);
    return error_from([&] { converted(folder, "f16"); });
  };
  EXPECT_THAT(error({{"model_type", "gpt2"}}), HasSubstr("config.json: the gpt2 architecture"));
  EXPECT_THAT(error({{"rope_scaling", {{"type", "yarn"}}}}), HasSubstr("yarn RoPE scaling"));
  EXPECT_THAT(error({{"num_hidden_layers", 2}}),
              HasSubstr("model.layers.1.input_layernorm.weight is missing"));
  EXPECT_THAT(error({{"hidden_size", nullptr}}), HasSubstr("hidden_size"));
  EXPECT_THAT(error({{"vocab_size", -1}}), HasSubstr("vocab_size should be a whole number"));
  EXPECT_THAT(error(json::object(), 1e5F), HasSubstr("too large for f16"));
  EXPECT_FALSE(std::filesystem::exists(folder / "out.gguf"));
}

TEST(Convert, NeverRoundsTwiceOrOverwritesItsInput) {
  const TempFolder folder;
  synthesize_model(find_shape("toy"), find_mix("q4_k_m"), 1, folder / "a.gguf");
  convert(read_source(folder / "a.gguf"), find_mix("q4_k_m"), folder / "b.gguf", 2);
  EXPECT_TRUE(contents(folder / "a.gguf") == contents(folder / "b.gguf"));
  EXPECT_THAT(
      error_from([&] { convert(read_source(folder / "a.gguf"), find_mix("q4_0"), folder / "a.gguf", 1); }),
      HasSubstr("is the input too"));
}

std::map<std::string_view, int> type_counts(std::string_view shape, std::string_view mix) {
  std::map<std::string_view, int> counts;
  const Config config = find_shape(shape);
  for (const TensorSpec& spec : tensor_specs(config)) {
    ++counts[choose_format(find_mix(mix), spec, config).name];
  }
  return counts;
}

// The counts are those of llama-quantize's files.
TEST(Mix, GivesSensitiveTensorsMoreBitsAndFallsBackOnOddWidths) {
  using testing::Pair;
  EXPECT_THAT(type_counts("tinyllama", "q4_k_m"),
              ElementsAre(Pair("f32", 45), Pair("q4_k", 135), Pair("q6_k", 21)));
  EXPECT_THAT(
      type_counts("smollm2-135m", "q4_k_m"),
      ElementsAre(Pair("f32", 61), Pair("q4_k", 16), Pair("q5_0", 166), Pair("q6_k", 14), Pair("q8_0", 15)));
}

TEST(Synth, IsSeededAndCachedByContent) {
  const TempFolder folder;
  int writes = 0;
  const auto cached = [&](const std::string& recipe, uint64_t seed) {
    return cached_file(folder.path, recipe, [&](const std::filesystem::path& path) {
      ++writes;
      synthesize_model(find_shape("toy:1"), find_mix("q4_0"), seed, path);
    });
  };
  const std::filesystem::path first = cached("a", 1);
  EXPECT_EQ(cached("a", 1), first);
  EXPECT_EQ(writes, 1);
  EXPECT_EQ(cached("b", 1), first);
  EXPECT_NE(cached("c", 2), first);
  std::filesystem::remove(first);
  EXPECT_EQ(read_config(read_gguf(cached("a", 1))).layers, 1);
  EXPECT_THAT(error_from([] { find_shape("toy:3"); }), HasSubstr("from 1 to 2"));
}

}  // namespace
}  // namespace inferlab::engine
