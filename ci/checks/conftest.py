"""Fixtures for the checks against outside references. ci/conformance puts the programs on PATH."""

import functools
import shutil
from pathlib import Path

import huggingface_hub
import pytest
import torch
import transformers
from support import run

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="package")
def smollm():
    return Path(huggingface_hub.snapshot_download(MODEL, allow_patterns=["*.json", "*.safetensors"]))


@pytest.fixture(scope="package")
def wide(smollm, tmp_path_factory):
    """A small random Llama 3, in shards: widths for K-quants, scaled RoPE, its own output matrix."""
    folder = tmp_path_factory.mktemp("wide")
    torch.manual_seed(1)
    rope = {
        "rope_type": "llama3",
        "rope_theta": 5e5,
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 128,
    }
    config = transformers.LlamaConfig(
        vocab_size=49152,
        hidden_size=256,
        intermediate_size=768,
        num_hidden_layers=4,
        num_attention_heads=8,
        num_key_value_heads=2,
        head_dim=64,
        rope_parameters=rope,
        initializer_range=0.05,
    )
    transformers.LlamaForCausalLM(config).save_pretrained(folder, max_shard_size="60MB")
    for name in ["tokenizer.json", "tokenizer_config.json"]:
        shutil.copy(smollm / name, folder)
    return folder


@pytest.fixture(scope="package")
def ours(tmp_path_factory):
    """ours(folder, type): the file that lab-engine convert writes."""
    cache = tmp_path_factory.mktemp("ours")
    yield functools.cache(
        lambda folder, kind: run("lab-engine", "convert", folder, "--type", kind, "--cache", cache).strip()
    )
    shutil.rmtree(cache)


@pytest.fixture(scope="package")
def theirs(ours, tmp_path_factory):
    """theirs(folder, type): the file that llama-quantize makes from our f32 one."""
    cache = tmp_path_factory.mktemp("theirs")

    @functools.cache
    def quantize(folder, kind):
        path = cache / f"{folder.name}-{kind}.gguf"
        run("llama-quantize", ours(folder, "f32"), path, kind)
        return path

    yield quantize
    shutil.rmtree(cache)
