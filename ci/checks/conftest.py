"""Fixtures for the checks against outside references. ci/conformance puts the programs on PATH."""

import functools
import shutil
from pathlib import Path

import huggingface_hub
import pytest
from support import run


def download(name):
    return Path(
        huggingface_hub.snapshot_download(
            name, allow_patterns=["*.json", "*.safetensors"], ignore_patterns="onnx/*"
        )
    )


@pytest.fixture(scope="package")
def smollm():
    return download("HuggingFaceTB/SmolLM2-135M-Instruct")


@pytest.fixture(scope="package")
def gpt2():
    return download("openai-community/gpt2")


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
