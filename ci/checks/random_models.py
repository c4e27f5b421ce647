"""Small random models of each architecture, saved by transformers."""

import json
from dataclasses import dataclass, field

import tokenizers
import torch
import transformers
from support import LICENCE

VOCABULARY = 512
COMMON = {
    "vocab_size": VOCABULARY,
    "hidden_size": 128,
    "intermediate_size": 192,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "bos_token_id": 0,
    "eos_token_id": 0,
    "pad_token_id": None,
}
LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}
LINEAR = {"rope_type": "linear", "rope_theta": 1e6, "factor": 8.0}
YARN = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 128}
EXPERTS = {"num_experts": 6, "num_experts_per_tok": 3, "moe_intermediate_size": 96}
GEMMA = {"head_dim": 64, "sliding_window": 24, "query_pre_attn_scalar": 64}
GEMMA3 = GEMMA | {
    "num_hidden_layers": 7,
    "rope_parameters": {
        "full_attention": LINEAR,
        "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
    },
}


@dataclass
class Case:
    model_type: str
    settings: dict = field(default_factory=dict)
    # "4": the config.json of transformers 4. "5": tensors as transformers 5 holds them, experts stacked.
    layout: str = ""
    llama_cpp_differs: bool = False  # it ignores one of the settings


CASES = {
    "llama2": Case("llama", {"num_key_value_heads": 4}, "4"),
    "llama3": Case("llama", {"rope_parameters": LLAMA3, "head_dim": 64, "tie_word_embeddings": True}),
    "llama-linear-biases": Case("llama", {"rope_parameters": LINEAR, "attention_bias": True}, "4"),
    "mistral": Case("mistral", {"sliding_window": None}),
    "mistral-window": Case("mistral", {"sliding_window": 24}, llama_cpp_differs=True),
    "mixtral": Case("mixtral", {}, "4"),
    "mixtral-stacked": Case("mixtral", {}, "5"),
    "qwen2": Case("qwen2", {"tie_word_embeddings": True}),
    "qwen2-yarn": Case("qwen2", {"rope_parameters": YARN}, "4"),
    "qwen2moe": Case(
        "qwen2_moe", EXPERTS | {"shared_expert_intermediate_size": 160, "tie_word_embeddings": True}
    ),
    "qwen3": Case("qwen3", {"head_dim": 64}),
    "qwen3-yarn": Case("qwen3", {"head_dim": 64, "rope_parameters": YARN | {"attention_factor": 1.3}}),
    "qwen3moe": Case("qwen3_moe", EXPERTS | {"head_dim": 64, "norm_topk_prob": True}, "5"),
    "qwen3moe-unnormalised": Case("qwen3_moe", EXPERTS, llama_cpp_differs=True),
    "gemma2": Case(
        "gemma2",
        GEMMA | {"attn_logit_softcapping": 3.0, "final_logit_softcapping": 2.0, "query_pre_attn_scalar": 40},
        "4",
    ),
    "gemma3": Case("gemma3_text", GEMMA3, "4"),
    "gemma3-period": Case(
        "gemma3_text",
        {
            "head_dim": 64,
            "sliding_window": 24,
            "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
            "final_logit_softcapping": 2.0,
        },
    ),
    "gemma3-multimodal": Case("gemma3", GEMMA3),
    "gemma3-multimodal-5": Case("gemma3", GEMMA3, "5"),
    "gpt2": Case("gpt2"),
}


def make_model(case):
    settings = json.loads(json.dumps(COMMON | case.settings))  # transformers changes the dictionaries in it
    if case.model_type == "gemma3":
        eye = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
        config = transformers.Gemma3Config(text_config=settings, vision_config=eye)
        return transformers.Gemma3ForConditionalGeneration(config)
    if case.model_type == "gpt2":
        del settings["num_key_value_heads"], settings["intermediate_size"]
    return transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(case.model_type, **settings)
    )


def write_as_transformers_4(path):
    config = json.loads(path.read_text())
    rope = config.pop("rope_parameters")
    config.pop("layer_types", None)
    if "full_attention" in rope:
        config["rope_local_base_freq"] = rope["sliding_attention"]["rope_theta"]
        rope = rope["full_attention"]
    config["rope_theta"] = rope.pop("rope_theta")
    config["rope_scaling"] = None if rope["rope_type"] == "default" else rope
    path.write_text(json.dumps(config))


def write_tokenizer(folder):
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train([str(LICENCE)], VOCABULARY, show_progress=False, special_tokens=["<|endoftext|>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    ends = {"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>", "add_bos_token": False}
    (folder / "tokenizer_config.json").write_text(json.dumps(ends))


def write_model(case, folder):
    """Every norm and bias is far from its neutral value, and attention is sharp enough to feel positions."""
    torch.manual_seed(1)
    model = make_model(case)
    with torch.no_grad():
        for weight in model.parameters():
            if weight.dim() == 1:
                weight.add_(0.2 * torch.randn_like(weight))
            else:
                weight.normal_(std=0.1)
    model.save_pretrained(folder, max_shard_size="1MB", save_original_format=case.layout != "5")
    if case.layout == "4":
        write_as_transformers_4(folder / "config.json")
    write_tokenizer(folder)
