"""Files in both directions, against llama.cpp and gguf-py."""

import json
import re

import gguf
import numpy as np
import pytest
from support import LICENCE, our_logits, run, their_logits

CONTEXT = 1024
QUANTISED = ["q8_0", "q5_0", "q4_0", "q4_k_m", "q6_k"]


def tensors(path):
    return {t.name: t for t in gguf.GGUFReader(path).tensors}


def decoded(tensor):
    return gguf.quants.dequantize(tensor.data, tensor.tensor_type)


def divergence(reference, logits):
    p, q = (x - np.logaddexp.reduce(x, axis=1, keepdims=True) for x in (reference, logits))
    return float(np.mean(np.sum(np.exp(p) * (p - q), axis=1)))


@pytest.mark.parametrize("kind", ["f32", "f16", "bf16", *QUANTISED])
def test_llama_cpp_runs_our_files(kind, smollm, ours):
    question = "What is the capital of France?"
    flags = ["-n", 12, "--temp", 0, "-c", 256, "--single-turn", "--jinja"]
    assert "Paris" in run("llama-completion", "-m", ours(smollm, kind), "-p", question, *flags)


@pytest.mark.parametrize("shape", ["toy", "smollm2-135m:2", "tinyllama:1", "llama3.2-1b:1"])
def test_llama_cpp_loads_generated_models(shape, tmp_path):
    model = run("lab-engine", "synth", shape, "-o", tmp_path / "model.gguf").strip()
    assert (
        json.loads(run("llama-bench", "-m", model, "-p", 4, "-n", 0, "-r", 1, "-o", "json"))[0]["avg_ts"] > 0
    )
    text = "the quick brown fox, 42"
    assert run("llama-tokenize", "-m", model, "-p", text, "--ids") == run(
        "lab-engine", "tokenize", "-m", model, "-p", text
    )


@pytest.fixture(scope="module")
def their_divergence(smollm, ours, tmp_path_factory):
    """llama.cpp's KL divergence from its own f32 logits, over the second half of the first CONTEXT tokens."""
    flags = ["-c", CONTEXT, "--chunks", 1, "--kl-divergence-base", tmp_path_factory.mktemp("kl") / "base"]
    run("llama-perplexity", "-m", ours(smollm, "f32"), "-f", LICENCE, *flags)

    def measure(model):
        # From 32 tokens up this build hands products to BLAS in f32; below that, its int8 kernels run.
        output = run("llama-perplexity", "-m", model, "--kl-divergence", "-ub", 16, *flags)
        return float(re.search(r"Mean +KLD: +(\S+)", output).group(1))

    return measure


@pytest.mark.parametrize("kind", QUANTISED)
def test_we_run_llama_quantizes_files_as_accurately(kind, smollm, theirs, their_divergence, tmp_path):
    text = LICENCE.read_text()[: 6 * CONTEXT]
    reference = their_logits(smollm, text)
    logits = our_logits(theirs(smollm, kind), text, len(reference), tmp_path)
    assert len(reference) >= CONTEXT
    scored = slice(CONTEXT // 2, CONTEXT - 1)
    mine, other = divergence(reference[scored], logits[scored]), their_divergence(theirs(smollm, kind))
    print(f"KL divergence from f32: ours {mine:.4f}, llama.cpp's {other:.4f}")
    assert mine < 1.1 * other


@pytest.mark.parametrize("kind", ["f16", "bf16", *QUANTISED])
def test_we_decode_bit_for_bit(kind, wide, ours, theirs):
    expanded = tensors(ours(theirs(wide, kind), "f32"))
    for name, tensor in tensors(theirs(wide, kind)).items():
        assert decoded(tensor).tobytes() == expanded[name].data.tobytes(), name


@pytest.mark.parametrize("kind", QUANTISED)
@pytest.mark.parametrize("source", ["smollm", "wide"])
def test_we_encode_the_same_types_at_least_as_well(source, kind, ours, theirs, request):
    folder = request.getfixturevalue(source)
    exact, a, b = (tensors(path) for path in (ours(folder, "f32"), ours(folder, kind), theirs(folder, kind)))
    assert {n: t.tensor_type for n, t in a.items()} == {n: t.tensor_type for n, t in b.items()}
    for tensor_type in {t.tensor_type for t in a.values()} - {gguf.GGMLQuantizationType.F32}:
        names = [n for n, t in a.items() if t.tensor_type == tensor_type]
        mine, other = (
            sum(np.sum((decoded(f[n]) - exact[n].data) ** 2) for n in names) ** 0.5 for f in (a, b)
        )
        print(f"{tensor_type.name}: our error is {mine / other:.4f} of llama-quantize's")
        assert mine < 1.02 * other
