"""Running the programs under comparison."""

import subprocess
from pathlib import Path

import numpy as np
import torch
import transformers

LICENCE = Path("/usr/share/common-licenses/GPL-3")
PROSE = LICENCE.read_text()[:3000]


def run(*words):
    result = subprocess.run([str(w) for w in words], capture_output=True, stdin=subprocess.DEVNULL)
    assert result.returncode == 0, result.stderr.decode(errors="replace")[-2000:]
    return result.stdout.decode(errors="replace")


def our_logits(model, text, tokens, folder, *flags):
    (folder / "prompt.txt").write_bytes(text.encode())
    out = folder / "logits.f32"
    run(
        "lab-engine",
        "generate",
        "-m",
        model,
        "-f",
        folder / "prompt.txt",
        "-n",
        0,
        "--save-logits",
        out,
        *flags,
    )
    return np.fromfile(out, np.float32).reshape(tokens, -1)


def their_logits(folder, text):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    ids = transformers.AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt").input_ids
    with torch.no_grad():
        return model(ids).logits[0].numpy()
