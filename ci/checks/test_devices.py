"""The device back ends against the CPU's, on real models."""

import json
import os

import pytest
from support import LICENCE, PROSE, our_logits, relative_error, run, their_tokens

BACKENDS = ["opencl", "sycl"]
EXACT = ["--activations", "f32", "--kv", "f32"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_kernel_matches_the_scalar_reference(backend, monkeypatch):
    monkeypatch.setenv("INFERLAB_REQUIRE", backend)
    print(run(os.environ["DEVICE_TEST"], "--gtest_brief=1", f"--gtest_filter=*/{backend}"))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("model", ["smollm", "gpt2"])
def test_logits_and_perplexity_are_the_cpus(backend, model, ours, tmp_path, request):
    folder = request.getfixturevalue(model)
    path = ours(folder, "q4_k_m")
    text = PROSE[1000:1060]
    tokens = len(their_tokens(folder, text))
    want = our_logits(path, text, tokens, tmp_path, *EXACT)
    for flags, bound in [(EXACT, 1e-4), ([], 5e-3), (["-b", 1], 5e-2)]:
        error = relative_error(our_logits(path, text, tokens, tmp_path, "--backend", backend, *flags), want)
        print(flags, "relative error", error)
        assert error < bound

    def perplexity(*flags):
        words = ["lab-engine", "perplexity", "-m", path, "-f", LICENCE, "-c", 128, "--chunks", 2, "--json"]
        return json.loads(run(*words, *flags))["perplexity"]

    got, want = perplexity("--backend", backend), perplexity(*EXACT)
    print("perplexity", got, "against", want)
    assert got == pytest.approx(want, rel=2e-3)
