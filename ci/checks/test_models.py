"""Each architecture's logits, against transformers and llama.cpp."""

import functools
import json

import gguf
import pytest
from random_models import CASES, write_model
from support import PROSE, our_logits, relative_error, run, their_logits, their_tokens

TEXT = PROSE[:500].strip()  # about 200 tokens: several windows
EXACT = ["--kv", "f32", "--activations", "f32", "-t", 1]
TOYS = [
    "toy",
    *(
        f"toy-{name}"
        for name in ["mixtral", "qwen2", "qwen2moe", "qwen3", "qwen3moe", "gemma2", "gemma3", "gpt2"]
    ),
]


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    @functools.cache
    def make(name):
        folder = tmp_path_factory.mktemp(name)
        write_model(CASES[name], folder)
        return folder

    return make


def error_from_llama_cpp(model, text, folder, their_model=None):
    out = folder / "results.gguf"
    flags = ["-t", 1, "-c", 512, "-ctk", "f32", "-ctv", "f32", "-fa", "off"]
    run("llama-results", "-m", their_model or model, "-p", text, "-o", out, *flags)
    results = {t.name: t.data for t in gguf.GGUFReader(out).tensors}
    tokens = results["tokens"].tolist()
    assert tokens == json.loads(run("lab-engine", "tokenize", "-m", model, "-p", text))
    got = our_logits(model, text, len(tokens), folder, *EXACT)
    error = relative_error(got, results["logits"].reshape(got.shape))
    print(f"{len(tokens)} tokens: relative error {error:.1e}")
    return error


@pytest.mark.parametrize("name", CASES)
def test_logits_match_transformers(name, folder_of, ours, tmp_path):
    want = their_logits(folder_of(name), TEXT)
    assert len(want) > 128
    for flags in [[], ["-b", 1], ["-b", 37], ["--isa", "scalar"]]:
        got = our_logits(ours(folder_of(name), "f32"), TEXT, len(want), tmp_path, *EXACT, *flags)
        print(f"{len(want)} tokens, {flags}: relative error {relative_error(got, want):.1e}")
        assert relative_error(got, want) < 2e-5


@pytest.mark.parametrize("name", CASES)
def test_llama_cpp_agrees_on_converted_files(name, folder_of, ours, tmp_path):
    error = error_from_llama_cpp(ours(folder_of(name), "f32"), TEXT, tmp_path)
    # llama.cpp looks GELU up in a table of f16 values.
    assert (error < 2e-3) != CASES[name].llama_cpp_differs


@pytest.mark.parametrize("shape", TOYS)
def test_llama_cpp_agrees_on_generated_files(shape, tmp_path):
    model = run("lab-engine", "synth", shape, "--type", "f32", "-o", tmp_path / "model.gguf").strip()
    assert error_from_llama_cpp(model, TEXT[:200], tmp_path) < 2e-3


@pytest.mark.parametrize("writer", ["lab-engine", "llama-quantize"])
@pytest.mark.parametrize("shape", TOYS)
def test_llama_cpp_agrees_on_quantised_files(shape, writer, tmp_path):
    floats, model = tmp_path / "f32.gguf", tmp_path / "model.gguf"
    run("lab-engine", "synth", shape, "--type", "f32", "-o", floats)
    if writer == "lab-engine":
        run("lab-engine", "convert", floats, model, "--type", "q4_k_m", "-t", 1)
    else:
        run("llama-quantize", floats, tmp_path / "whole.gguf", "q4_k_m", 1)
        run("llama-gguf-split", "--split-max-tensors", 7, tmp_path / "whole.gguf", tmp_path / "part")
        model = min(tmp_path.glob("part-*"))
    # llama.cpp would round activations to int8, so it runs the weights as it decodes them.
    run("llama-quantize", "--allow-requantize", model, tmp_path / "decoded.gguf", "f32", 1)
    assert error_from_llama_cpp(model, TEXT[:200], tmp_path, tmp_path / "decoded.gguf") < 2e-3


def test_llama_cpp_agrees_on_gpt2(gpt2, ours, tmp_path):
    # llama-results aborts unless the number of tokens is a multiple of 4, which aligns its tensors.
    text = next(TEXT[:n] for n in range(len(TEXT), 0, -1) if len(their_tokens(gpt2, TEXT[:n])) % 4 == 0)
    assert error_from_llama_cpp(ours(gpt2, "f32"), text, tmp_path) < 2e-3
