"""Files in both directions, against llama.cpp."""

import json
import re

import gguf
import numpy as np
import pytest
from support import LICENCE, our_logits, run, their_logits

CONTEXT = 1024
QUANTISED = ["q8_0", "q5_0", "q4_0", "q4_k_m", "q6_k"]


def divergence(reference, logits):
    p, q = (x - np.logaddexp.reduce(x, axis=1, keepdims=True) for x in (reference, logits))
    return float(np.mean(np.sum(np.exp(p) * (p - q), axis=1)))


@pytest.mark.parametrize("kind", ["f32", "f16", "bf16", *QUANTISED])
def test_llama_cpp_runs_our_files(kind, smollm, ours):
    question = "What is the capital of France?"
    flags = ["-n", 12, "--temp", 0, "-c", 256, "--single-turn", "--jinja"]
    assert "Paris" in run("llama-completion", "-m", ours(smollm, kind), "-p", question, *flags)


@pytest.mark.parametrize("shape", json.loads(run("lab-engine", "list"))["shapes"])
def test_llama_cpp_loads_generated_models(shape, tmp_path):
    model = tmp_path / "model.gguf"
    run("lab-engine", "synth", f"{shape}:{2 if 'gemma' in shape else 1}", "-o", model)
    flags = ["-p", 4, "-n", 0, "-r", 1, "-t", 1, "-o", "json"]
    assert json.loads(run("llama-bench", "-m", model, *flags))[0]["avg_ts"] > 0
    text = "the quick brown fox, 42"
    assert run("llama-tokenize", "-m", model, "-p", text, "--ids") == run(
        "lab-engine", "tokenize", "-m", model, "-p", text
    )
    model.unlink()


def test_generated_experts_all_get_work(tmp_path):
    model = run("lab-engine", "synth", "moe-small", "--type", "q4_0", "-o", tmp_path / "model.gguf").strip()
    flags = ["-f", LICENCE, "-c", 512, "--chunks", 1, "-ub", 16, "--no-ppl"]
    run("llama-imatrix", "-m", model, "-o", tmp_path / "imatrix.gguf", *flags)
    tensors = gguf.GGUFReader(tmp_path / "imatrix.gguf").tensors
    loads = np.array([t.data.ravel() for t in tensors if t.name.endswith("down_exps.weight.counts")])
    shares = loads / loads.mean()
    print(f"an expert's tokens over an even share: {shares.min():.2f} to {shares.max():.2f}")
    assert shares.shape == (6, 8)
    assert 0.25 < shares.min() < shares.max() < 2.5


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
