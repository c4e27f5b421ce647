#include "lab/import/fields.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>

namespace inferlab::lab {
namespace {

using enum BenchField::Type;
using enum BenchField::Role;

constexpr auto kFields = std::to_array<BenchField>({
    {"build_number", integer, fact, "0"},
    {"cpu_info", text, fact, "", "cpu"},
    {"gpu_info", text, fact, "", "gpu"},
    {"backends", text, axis, "cpu", "backend", "backend"},
    {"model_filename", text, axis, "", "file", "file"},
    {"model_type", text, axis, "", "model", "model"},
    {"model_size", integer, fact, "0", "size model_size_[gib]"},
    {"model_n_params", integer, fact, "0", "params num._of_par. num._of_parameters"},
    {"n_batch", integer, axis, "2048", "batch_size"},
    {"n_ubatch", integer, axis, "512", "microbatch_size"},
    {"n_threads", integer, axis, "0", "threads", "threads"},
    {"cpu_mask", text, axis, "0x0"},
    {"cpu_strict", flag, axis, "0"},
    {"poll", integer, axis, "50"},
    {"type_k", text, axis, "f16", "k_type"},
    {"type_v", text, axis, "f16", "v_type"},
    {"n_gpu_layers", integer, axis, "99", "ngl gpu_layers"},
    {"n_cpu_moe", integer, axis, "0", "ncmoe"},
    {"split_mode", text, axis, "layer", "sm"},
    {"main_gpu", integer, axis, "0", "mg"},
    {"no_kv_offload", flag, axis, "0", "nkvo"},
    {"flash_attn", flag, axis, "0", "fa flashattention"},
    {"devices", text, axis, "auto", "dev"},
    {"tensor_split", text, axis, "0.00", "ts"},
    {"tensor_buft_overrides", text, axis, "none", "ot override_tensor tensor_overrides"},
    {"use_mmap", flag, axis, "1", "mmap"},
    {"use_direct_io", flag, axis, "0", "dio"},
    {"load_mode", text, axis, "mmap", "lm"},
    {"lazy_mode", text, axis, "auto"},
    {"embeddings", flag, axis, "0", "embd"},
    {"no_op_offload", integer, axis, "0", "nopo"},
    {"no_host", flag, axis, "0", "noh"},
    {"fit_target", integer, axis, "0", "fitt"},
    {"fit_min_ctx", integer, axis, "0", "fitc"},
    // ik_llama.cpp's.
    {"mla_attn", integer, axis, "0", "mla"},
    {"attn_max_batch", integer, axis, "0", "amb"},
    {"ser", text, axis, "-1,0"},
    {"reuse", flag, axis, "1", "gr"},
    {"repack", flag, axis, "0", "rtr"},
    {"fused_moe", flag, axis, "0", "fmoe"},
    {"use_thp", flag, axis, "0", "thp"},
});

}  // namespace

std::span<const BenchField> bench_fields() { return kFields; }

const BenchField* find_bench_field(std::string_view key) {
  static const auto by_key = [] {
    std::map<std::string_view, const BenchField*> all;
    for (const BenchField& field : kFields) {
      all[field.name] = &field;
      for (const auto alias : std::views::split(field.aliases, ' '))
        all[{alias.begin(), alias.end()}] = &field;
    }
    return all;
  }();
  const auto found = by_key.find(key);
  return found == by_key.end() ? nullptr : found->second;
}

bool is_usual(std::string_view axis, std::string_view value) {
  const BenchField* field = find_bench_field(axis);
  return value == (field != nullptr ? field->usual : axis == "test" ? "" : "0");
}

}  // namespace inferlab::lab
