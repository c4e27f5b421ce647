"""Logits, token ids and text, against transformers."""

import json

import numpy as np
import pytest
from support import LICENCE, PROSE, our_logits, relative_error, run, their_logits, their_tokens

TEXTS = [
    "def f(x):\n\treturn  x**2 # 12345.678e-9\r\n\n\n    pass",
    "Naïve café, ŁÓDŹ; 東京タワー 한국어 🙂👩‍👩‍👧 ½ ٣٤",
    "I'm   sure they'LL've    \u00a0gone.  <|im_start|>user\nhi<|im_end|> <|im_",
    LICENCE.read_text(),
]


@pytest.mark.parametrize(
    ("isa", "cache", "bound"), [("scalar", "f32", 2e-5), ("auto", "f32", 2e-5), ("auto", "f16", 2e-3)]
)
@pytest.mark.parametrize("source", ["smollm", "gpt2"])
def test_f32_logits_match(source, isa, cache, bound, ours, request, tmp_path):
    folder = request.getfixturevalue(source)
    text = PROSE[:600] if isa == "scalar" else PROSE
    want = their_logits(folder, text)
    got = our_logits(ours(folder, "f32"), text, len(want), tmp_path, "--isa", isa, "--kv", cache)
    error = relative_error(got, want)
    agreement = np.mean(got.argmax(1) == want.argmax(1))
    largest = np.abs(got - want).max()
    print(f"{len(want)} tokens: relative error {error:.1e}, largest {largest:.3f}, top-1 {agreement:.4f}")
    assert error < bound
    assert agreement > 0.99


@pytest.mark.parametrize("text", TEXTS, ids=["code", "unicode", "spaces", "prose"])
def test_token_ids_match(text, smollm, ours, tmp_path):
    (tmp_path / "text").write_bytes(text.encode())
    got = json.loads(run("lab-engine", "tokenize", "-m", ours(smollm, "q8_0"), "-f", tmp_path / "text"))
    assert got == their_tokens(smollm, text)


@pytest.mark.parametrize("kind", ["f32", "f16", "bf16", "q8_0", "q5_0", "q4_0", "q4_k_m", "q6_k"])
def test_answers_a_question(kind, smollm, ours):
    prompt = "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n"
    assert "Paris" in run(
        "lab-engine", "generate", "-m", ours(smollm, kind), "-p", prompt, "-n", 16, "--temp", 0
    )
