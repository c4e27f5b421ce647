#include <set>

#include "engine/convert/hugging_face.h"
#include "engine/files/json.h"
#include "engine/files/safetensors.h"

namespace inferlab::engine {
namespace {

namespace fs = std::filesystem;

// A module's name, within its layer if it has one, and its name in GPT-2.
struct Module {
  Role role;
  std::string_view name;
  std::string_view gpt2_name = {};
};

constexpr auto kModules = std::to_array<Module>({
    {Role::embedding, "embed_tokens", "wte"},
    {Role::positions, {}, "wpe"},
    {Role::output_norm, "norm", "ln_f"},
    {Role::output, "lm_head", "lm_head"},
    {Role::attention_norm, "input_layernorm", "ln_1"},
    {Role::qkv, {}, "attn.c_attn"},
    {Role::query, "self_attn.q_proj"},
    {Role::key, "self_attn.k_proj"},
    {Role::value, "self_attn.v_proj"},
    {Role::key_norm, "self_attn.k_norm"},
    {Role::query_norm, "self_attn.q_norm"},
    {Role::attention_out, "self_attn.o_proj", "attn.c_proj"},
    {Role::attention_post_norm, "post_attention_layernorm"},
    {Role::ffn_norm, "post_attention_layernorm", "ln_2"},
    {Role::router, "mlp.gate"},
    {Role::gate, "mlp.gate_proj"},
    {Role::up, "mlp.up_proj", "mlp.c_fc"},
    {Role::down, "mlp.down_proj", "mlp.c_proj"},
    {Role::shared_router, "mlp.shared_expert_gate"},
    {Role::shared_gate, "mlp.shared_expert.gate_proj"},
    {Role::shared_up, "mlp.shared_expert.up_proj"},
    {Role::shared_down, "mlp.shared_expert.down_proj"},
    {Role::ffn_post_norm, "post_feedforward_layernorm"},
});

std::string stored_name(const TensorSpec& spec, const Config& c) {
  const bool gpt2 = c.architecture == kGpt2;
  const Module& module = *std::ranges::find(kModules, spec.role, &Module::role);
  std::string_view name = gpt2 ? module.gpt2_name : module.name;
  if (spec.role == Role::ffn_norm && c.architecture.post_norms) name = "pre_feedforward_layernorm";
  const std::string layer = spec.in_layer() ? fmt::format("{}.{}.", gpt2 ? "h" : "layers", spec.layer) : "";
  return fmt::format("{}{}.{}", layer, name, spec.bias ? "bias" : "weight");
}

// Without the wrappers that differ between model classes and versions, and with Mixtral's names as the
// others'.
std::string plain_name(std::string name) {
  for (const std::string_view wrapper : {"model.", "language_model.", "model.", "transformer."}) {
    if (name.starts_with(wrapper)) name.erase(0, wrapper.size());
  }
  for (const auto& [old, usual] :
       {std::pair<std::string_view, std::string_view>{".block_sparse_moe.", ".mlp."},
        {".w1.", ".gate_proj."},
        {".w2.", ".down_proj."},
        {".w3.", ".up_proj."}}) {
    if (const size_t at = name.find(old); at != std::string::npos) name.replace(at, old.size(), usual);
  }
  return name;
}

// Buffers that follow from the settings, and the parts that see images.
bool is_unused(std::string_view name) {
  return name.ends_with("rotary_emb.inv_freq") || name.ends_with(".attn.bias") ||
         name.ends_with(".attn.masked_bias") || name.starts_with("vision_tower.") ||
         name.starts_with("multi_modal_projector.");
}

// As transformers: the single file if there is one, or else those that the index names.
std::set<fs::path> weight_files(const fs::path& folder) {
  if (const fs::path single = folder / "model.safetensors"; fs::exists(single)) return {single};
  std::set<fs::path> files;
  if (const fs::path index = folder / "model.safetensors.index.json"; fs::exists(index)) {
    with_json(index, [&](const nlohmann::json& file) {
      for (const nlohmann::json& shard : file.at("weight_map")) {
        const fs::path name = shard.get<std::string>();
        if (name != name.filename()) throw Error("shard {} lies outside the folder", name.string());
        files.insert(folder / name);
      }
    });
    return files;
  }
  for (const fs::path& path : fs::directory_iterator(folder)) {
    if (path.extension() == ".safetensors" && path.filename().string().starts_with("model"))
      files.insert(path);
  }
  if (files.empty()) throw Error("{} has no model*.safetensors file", folder.string());
  return files;
}

// The folder's tensors, each of which must find a use.
struct Stock {
  Tensors tensors;
  std::set<std::string> taken;

  kernels::Matrix take(const std::string& name, size_t rows, size_t cols) {
    const auto found = tensors.find(name);
    if (found == tensors.end()) throw Error("tensor {} is missing; is a shard absent?", name);
    if (found->second.rows != rows || found->second.cols != cols) {
      throw Error("tensor {} is {} by {}, but config.json makes it {} by {}", name, found->second.rows,
                  found->second.cols, rows, cols);
    }
    taken.insert(name);
    return found->second;
  }
};

// Experts are stored one by one, or stacked, with each one's gate rows followed by its up rows.
std::vector<kernels::Matrix> take_experts(const TensorSpec& spec, Stock& stock) {
  const std::string experts = fmt::format("layers.{}.mlp.experts", spec.layer);
  const bool down = spec.role == Role::down;
  const std::string stacked = experts + (down ? ".down_proj" : ".gate_up_proj");
  const char* projection = down ? "down" : spec.role == Role::up ? "up" : "gate";
  const size_t rows = spec.rows / spec.parts;
  const size_t stride = down ? rows : 2 * rows;
  std::vector<kernels::Matrix> pieces;
  pieces.reserve(spec.parts);
  for (size_t e = 0; e < spec.parts; ++e) {
    pieces.push_back(
        stock.tensors.contains(stacked)
            ? stock.take(stacked, spec.parts * stride, spec.cols)
                  .slice(e * stride + (spec.role == Role::up ? rows : 0), rows)
            : stock.take(fmt::format("{}.{}.{}_proj.weight", experts, e, projection), rows, spec.cols));
  }
  return pieces;
}

SourceTensor take_tensor(const TensorSpec& spec, const Config& c, const FolderSettings& settings,
                         Stock& stock) {
  if (c.experts > 0 && spec.role >= Role::gate && spec.role <= Role::down) return {take_experts(spec, stock)};
  const std::string name = stored_name(spec, c);
  // GPT-2's Conv1D modules hold the transpose.
  if (c.architecture == kGpt2 && spec.in_layer() && spec.rows > 1) {
    return {.pieces = {stock.take(name, spec.cols, spec.rows)}, .transposed = true};
  }
  SourceTensor tensor{{stock.take(name, spec.rows, spec.cols)}};
  if (c.architecture.positions == Positions::rope_pairs &&
      (spec.role == Role::query || spec.role == Role::key)) {
    tensor.interleaved_head = c.head_size;
    // A bias is interleaved like the rows that it belongs to.
    if (spec.bias) std::swap(tensor.pieces.front().rows, tensor.pieces.front().cols);
  }
  if (name.ends_with("norm.weight")) tensor.offset = settings.norm_offset;
  // GGUF cannot state another scale for the scores, so the last weights that a query meets carry it.
  if (spec.role == (c.architecture.head_norms ? Role::query_norm : Role::query)) {
    tensor.factor = settings.query_factor;
  }
  return tensor;
}

void settle_output(Config& c, Tensors& tensors) {
  const auto embedding = tensors.find(stored_name({Role::embedding, 0, {}, 0, 0}, c));
  if (!c.tied_output || embedding == tensors.end()) return;
  const kernels::Matrix& table = embedding->second;
  const auto output = tensors.try_emplace("lm_head.weight", table).first;
  // transformers does not tie two tensors that differ.
  c.tied_output = c.architecture.output_matrix != Presence::always &&
                  (output->second.data == table.data ||
                   std::ranges::equal(std::span(table.data, table.bytes()),
                                      std::span(output->second.data, output->second.bytes())));
  if (c.tied_output) tensors.erase(output);
}

void take_tensors(const FolderSettings& settings, Stock& stock, Source& source) {
  Config& c = source.config;
  settle_output(c, stock.tensors);
  if (!c.tied_output && c.architecture.output_matrix == Presence::never) {
    throw Error("a {} file cannot hold an output matrix that differs from the embeddings",
                c.architecture.name);
  }
  if (!c.fused_qkv) {
    c.qkv_bias = stock.tensors.contains("layers.0.self_attn.q_proj.bias");
    c.attention_out_bias = stock.tensors.contains("layers.0.self_attn.o_proj.bias");
  }
  for (const TensorSpec& spec : tensor_specs(c)) {
    if (spec.role == Role::rope_factors) {
      const std::byte* data = std::as_bytes(std::span(source.rope_factors)).data();
      source.tensors[spec.name].pieces.push_back({kernels::find_format("f32"), 1, spec.cols, data});
    } else {
      source.tensors[spec.name] = take_tensor(spec, c, settings, stock);
    }
  }
  for (const auto& [name, tensor] : stock.tensors) {
    if (!stock.taken.contains(name)) {
      throw Error("tensor {} is not part of the {} architecture", name, c.architecture.name);
    }
  }
}

}  // namespace

void read_weights(const fs::path& folder, const FolderSettings& settings, Source& source) {
  Stock stock;
  for (const fs::path& path : weight_files(folder)) {
    for (const auto& [stored, tensor] : read_safetensors(source.files.emplace_back(path))) {
      const std::string name = plain_name(stored);
      if (!is_unused(name) && !stock.tensors.emplace(name, tensor).second) {
        throw Error("{}: tensor {} is in two files", folder.string(), stored);
      }
    }
  }
  in_file(folder.string(), [&] { take_tensors(settings, stock, source); });
}

}  // namespace inferlab::engine
