#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "ci/testing.h"
#include "engine/convert/convert.h"
#include "engine/text/tokenizer.h"

namespace inferlab::engine {
namespace {

using nlohmann::json;
using testing::ElementsAre;
using testing::HasSubstr;
using Shapes = std::map<std::string, std::vector<size_t>>;

// Models of one layer, in which each value is the number of its row, or in a vector of its place.
class HuggingFace : public testing::Test {
 protected:
  HuggingFace() {
    folder_.write("tokenizer.json", R"({"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
        "added_tokens": [{"id": 3, "content": "</s>", "special": true}],
        "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]}})");
    folder_.write("tokenizer_config.json", R"({"eos_token": {"content": "</s>"}, "bos_token": null})");
  }

  void write_weights(const std::string& file, const Shapes& shapes, float scale = 1) const {
    json header;
    std::string data;
    for (const auto& [name, shape] : shapes) {
      const size_t begin = data.size();
      const size_t cols = shape.size() > 1 ? shape.back() : 1;
      const size_t rows = shape.size() > 2 ? shape[0] * shape[1] : shape[0];
      for (size_t row = 0; row < rows; ++row) {
        for (size_t col = 0; col < cols; ++col) append(data, scale * static_cast<float>(row));
      }
      header[name] = {{"dtype", "F32"}, {"shape", shape}, {"data_offsets", {begin, data.size()}}};
    }
    std::string start;
    append(start, header.dump());
    folder_.write(file, start + data);
  }

  void add(const std::string& name, const std::vector<size_t>& shape) {
    shapes_["model.layers.0." + name] = shape;
  }

  Gguf converted(const json& changes, float scale = 1, std::string_view type = "F16") {
    json config = config_;
    config.merge_patch(changes);
    folder_.write("config.json", config.dump());
    if (!shapes_.empty()) write_weights("model.safetensors", shapes_, scale);
    convert(read_source(folder_.path), find_mix(type), folder_ / "out.gguf", 2);
    return read_gguf(folder_ / "out.gguf");
  }

  std::string error(const json& changes, float scale = 1) {
    return error_from([&] { converted(changes, scale); });
  }

  TempFolder folder_;
  json config_ =
      json::parse(R"({"model_type": "llama", "num_hidden_layers": 1, "hidden_size": 4, "head_dim": 4,
      "intermediate_size": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "vocab_size": 5,
      "max_position_embeddings": 99, "rope_scaling": null, "tie_word_embeddings": true})");
  Shapes shapes_{{"model.embed_tokens.weight", {5, 4}},
                 {"model.norm.weight", {4}},
                 {"model.layers.0.input_layernorm.weight", {4}},
                 {"model.layers.0.self_attn.q_proj.weight", {16, 4}},
                 {"model.layers.0.self_attn.k_proj.weight", {8, 4}},
                 {"model.layers.0.self_attn.v_proj.weight", {8, 4}},
                 {"model.layers.0.self_attn.o_proj.weight", {4, 16}},
                 {"model.layers.0.post_attention_layernorm.weight", {4}},
                 {"model.layers.0.mlp.gate_proj.weight", {2, 4}},
                 {"model.layers.0.mlp.up_proj.weight", {2, 4}},
                 {"model.layers.0.mlp.down_proj.weight", {4, 2}}};
};

// Every `stride`th value.
std::vector<float> values(const Gguf& gguf, const char* name, size_t stride = 1) {
  const kernels::Matrix& m = gguf.tensors.at(name);
  std::vector<float> all(m.rows * m.cols);
  for (size_t r = 0; r < m.rows; ++r) m.decode_row(r, std::span(all).subspan(r * m.cols, m.cols));
  std::vector<float> picked;
  for (size_t i = 0; i < all.size(); i += stride) picked.push_back(all[i]);
  return picked;
}

TEST_F(HuggingFace, InterleavesLlamasQueriesAndKeysButNotQwens) {
  add("self_attn.q_proj.bias", {16});
  add("self_attn.k_proj.bias", {8});
  add("self_attn.v_proj.bias", {8});
  const Gguf gguf = converted({{"rope_parameters", {{"rope_theta", 500}}}});
  EXPECT_EQ(read_config(gguf).rope_base, 500);
  EXPECT_THAT(values(gguf, "blk.0.attn_k.weight", 4), ElementsAre(0, 2, 1, 3, 4, 6, 5, 7));
  EXPECT_THAT(values(gguf, "blk.0.attn_k.bias"), ElementsAre(0, 2, 1, 3, 4, 6, 5, 7));
  EXPECT_THAT(values(gguf, "blk.0.attn_v.weight", 4), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
  const Tokenizer tokenizer(read_vocabulary(gguf.metadata));
  EXPECT_THAT(tokenizer.encode("bab</s>"), ElementsAre(1, 2, 3));
  EXPECT_TRUE(tokenizer.ends_generation(3));
  EXPECT_THAT(values(converted({{"model_type", "qwen2"}}), "blk.0.attn_k.weight", 4),
              ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
}

TEST_F(HuggingFace, WritesLlama3RopeFactors) {
  const Gguf gguf = converted(json::parse(R"({"rope_scaling": {"rope_type": "llama3", "factor": 8,
      "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 64}})"));
  EXPECT_THAT(values(gguf, "rope_freqs.weight"), ElementsAre(1, 8));
}

TEST_F(HuggingFace, ScalesTensorsIntoSfpsRangeAndBack) {
  const char* name = "blk.0.attn_v.weight";
  const auto exact = ElementsAre(0, 16, 32, 48, 64, 80, 96, 112);
  const Gguf sfp = converted(json::object(), 16, "sfp");
  EXPECT_EQ(sfp.tensors.at(name).scale, 64);
  EXPECT_THAT(values(sfp, name, 4), exact);
  for (const char* type : {"sfp", "f32"}) {
    convert(read_source(sfp.path()), find_mix(type), folder_ / "again.gguf", 1);
    EXPECT_THAT(values(read_gguf(folder_ / "again.gguf"), name, 4), exact) << type;
  }
}

TEST_F(HuggingFace, StacksExpertsFromEitherLayout) {
  const json mixtral{{"model_type", "mixtral"}, {"num_local_experts", 2}};
  std::erase_if(shapes_, [](const auto& tensor) { return tensor.first.find("mlp") != std::string::npos; });
  const Shapes common = shapes_;
  add("mlp.gate.weight", {2, 4});
  add("mlp.experts.gate_up_proj", {2, 4, 4});
  add("mlp.experts.down_proj", {2, 4, 2});
  EXPECT_THAT(values(converted(mixtral), "blk.0.ffn_up_exps.weight", 4), ElementsAre(2, 3, 6, 7));
  shapes_ = common;
  add("block_sparse_moe.gate.weight", {2, 4});
  for (const char* name : {"0.w1", "0.w3", "1.w1", "1.w3"})
    add(fmt::format("block_sparse_moe.experts.{}.weight", name), {2, 4});
  add("block_sparse_moe.experts.0.w2.weight", {4, 2});
  EXPECT_THAT(error(mixtral), HasSubstr("experts.1.down_proj.weight is missing"));
  add("block_sparse_moe.experts.1.w2.weight", {4, 2});
  EXPECT_THAT(values(converted(mixtral), "blk.0.ffn_up_exps.weight", 4), ElementsAre(0, 1, 0, 1));
}

TEST_F(HuggingFace, TakesTheTextPartOfGemma3) {
  for (const char* name :
       {"pre_feedforward_layernorm", "post_feedforward_layernorm", "self_attn.q_norm", "self_attn.k_norm"}) {
    add(fmt::format("{}.weight", name), {4});
  }
  Shapes wrapped{{"vision_tower.vision_model.post_layernorm.weight", {3}}};
  for (const auto& [name, shape] : shapes_) wrapped["language_model." + name] = shape;
  shapes_ = wrapped;
  config_.update(
      json::parse(R"({"model_type": "gemma3_text", "query_pre_attn_scalar": 16, "sliding_window": 9,
      "rope_scaling": {"rope_type": "linear", "factor": 8}})"));
  config_ = {{"model_type", "gemma3"}, {"text_config", config_}};
  const Gguf gguf = converted(json::object());
  const Config c = read_config(gguf);
  EXPECT_EQ(std::tuple(c.window, c.window_period, c.rope_base, c.rope_scaling.factor),
            std::tuple(9, 6, 1e6, 8));
  EXPECT_THAT(values(gguf, "blk.0.attn_k_norm.weight"), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(values(gguf, "blk.0.attn_q_norm.weight"), ElementsAre(0.5, 1, 1.5, 2));
}

TEST_F(HuggingFace, TransposesGpt2) {
  config_ = json::parse(
      R"({"model_type": "gpt2", "n_layer": 1, "n_embd": 2, "n_head": 1, "n_positions": 3, "vocab_size": 5})");
  shapes_ = {{"wte.weight", {5, 2}}, {"wpe.weight", {3, 2}}, {"h.0.attn.bias", {3, 3}}};
  const Shapes modules{{"ln_f", {2}},
                       {"h.0.ln_1", {2}},
                       {"h.0.ln_2", {2}},
                       {"h.0.attn.c_attn", {2, 6}},
                       {"h.0.attn.c_proj", {2, 2}},
                       {"h.0.mlp.c_fc", {2, 8}},
                       {"h.0.mlp.c_proj", {8, 2}}};
  for (const auto& [name, shape] : modules) {
    shapes_[name + ".weight"] = shape;
    shapes_[name + ".bias"] = {shape.back()};
  }
  const Gguf gguf = converted(json::object());
  EXPECT_THAT(values(gguf, "blk.0.ffn_down.weight", 3), ElementsAre(0, 3, 6, 1, 4, 7));
  EXPECT_THAT(values(gguf, "position_embd.weight"), ElementsAre(0, 0, 1, 1, 2, 2));
}

TEST_F(HuggingFace, ReadsTheShardsThatTheIndexNames) {
  write_weights("model-stale.safetensors", shapes_);
  write_weights("a.safetensors", {{"model.norm.weight", {4}}}, 2);
  shapes_.erase("model.norm.weight");
  write_weights("b.safetensors", std::exchange(shapes_, {}));
  const auto index = [&](const char* second) {
    folder_.write("model.safetensors.index.json",
                  json{{"weight_map", {{"x", "a.safetensors"}, {"y", second}}}}.dump());
  };
  index("b.safetensors");
  EXPECT_THAT(values(converted(json::object()), "output_norm.weight"), ElementsAre(0, 2, 4, 6));
  index("c.safetensors");
  EXPECT_THAT(error(json::object()), HasSubstr("c.safetensors"));
  index("../b.safetensors");
  EXPECT_THAT(error(json::object()), HasSubstr("outside the folder"));
}

TEST_F(HuggingFace, NamesWhatItCannotConvert) {
  EXPECT_THAT(error({{"model_type", "mamba"}}), HasSubstr("config.json: unknown model_type \"mamba\""));
  EXPECT_THAT(error({{"rope_scaling", {{"type", "dynamic"}}}}), HasSubstr("dynamic RoPE scaling"));
  EXPECT_THAT(error({{"rope_scaling", {{"type", "yarn"}, {"beta_fast", 16}}}}), HasSubstr("beta_fast is 16"));
  EXPECT_THAT(error({{"quantization_config", {{"bits", 4}}}}), HasSubstr("quantization_config"));
  EXPECT_THAT(error({{"hidden_act", "relu"}}), HasSubstr("hidden_act is \"relu\""));
  EXPECT_THAT(error({{"model_type", "qwen2"}, {"use_sliding_window", true}}),
              HasSubstr("use_sliding_window"));
  EXPECT_THAT(error({{"layer_types", {"linear_attention"}}}), HasSubstr("layer_types"));
  EXPECT_THAT(error({{"num_hidden_layers", 2}}), HasSubstr("layers.1.input_layernorm.weight is missing"));
  EXPECT_THAT(error({{"intermediate_size", 3}}), HasSubstr("is 2 by 4, but config.json makes it 3 by 4"));
  EXPECT_THAT(error({{"hidden_size", nullptr}}), HasSubstr("hidden_size"));
  EXPECT_THAT(error({{"vocab_size", -1}}), HasSubstr("vocab_size should be a whole number"));
  EXPECT_THAT(error(json::object(), 1e5F), HasSubstr("too large for f16"));
  add("mlp.up_proj.bias", {2});
  EXPECT_THAT(error(json::object()), HasSubstr("up_proj.bias is not part"));
  EXPECT_FALSE(std::filesystem::exists(folder_ / "out.gguf"));
}

}  // namespace
}  // namespace inferlab::engine
