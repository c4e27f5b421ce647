"""Running the programs under comparison."""

import subprocess
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers

LICENCE = Path("/usr/share/common-licenses/GPL-3")
PROSE = LICENCE.read_text()[:3000]


def run(*words):
    result = subprocess.run([str(w) for w in words], capture_output=True, stdin=subprocess.DEVNULL)
    assert result.returncode == 0, result.stderr.decode(errors="replace")[-2000:]
    return result.stdout.decode(errors="replace")


def our_logits(model, text, tokens, folder, *flags):
    (folder / "prompt.txt").write_bytes(text.encode() + b"\n")  # which generate drops
    out = folder / "logits.f32"
    prompt = ["-f", folder / "prompt.txt", "-n", 0]
    run("lab-engine", "generate", "-m", model, *prompt, "--save-logits", out, *flags)
    return np.fromfile(out, np.float32).reshape(tokens, -1)


def relative_error(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def their_tokens(folder, text):
    # Not AutoTokenizer: transformers 5 builds its own pipeline, and drops this file's splitting of digits.
    return tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids


def their_logits(folder, text):
    # The other implementations of attention leave out Gemma 2's soft cap.
    model = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager"
    )
    ids = torch.tensor([their_tokens(folder, text)])
    with torch.no_grad():
        return model(ids).logits[0].numpy()
