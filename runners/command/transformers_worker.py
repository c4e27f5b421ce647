"""A whole worker: times a transformers model in f32 and in bf16. See docs/worker-protocol.md.

lab run --runner worker --build 'python3 transformers_worker.py openai-community/gpt2'
"""

import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

TYPES = {"f32": "float32", "bf16": "bfloat16"}
CELLS = [{"type": kind, "test": test} for kind in TYPES for test in ("pp64", "tg8")]


def prepare(cell: dict[str, str], count: int) -> Callable[[int], object]:
    """Gives what runs a slice: the whole prompt, or one generated token."""
    import torch  # here, so that listing the cells is quick
    import transformers

    torch.set_grad_enabled(False)
    model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1])
    model.to(getattr(torch, TYPES[cell["type"]]))
    tokens = torch.randint(model.config.vocab_size, (1, count), generator=torch.manual_seed(1))
    cache = None

    def generate(index: int) -> None:
        nonlocal cache
        cache = model(tokens[:, index : index + 1], past_key_values=cache if index else None).past_key_values

    return generate if cell["test"].startswith("tg") else lambda _: model(tokens, logits_to_keep=1)


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # so that a library's prints cannot get among the replies
    for line in sys.stdin:
        request = json.loads(line)
        reply: dict[str, Any] = {"unsupported": "this worker cannot do that"}
        if request["op"] == "list":
            reply = {"protocol": 1, "cells": CELLS}
        elif request["op"] == "prepare":
            cell = request["cell"]
            count = int(cell["test"][2:])
            run = prepare(cell, count)
            run(0)  # warms up
            kinds = [0] * (count if cell["test"].startswith("tg") else 1)
            reply = {
                "workload": {"version": 1, "work": count, "unit": "t/s", "kinds": kinds},
                "pausable": True,
            }
        elif request["op"] == "slice":
            start = time.monotonic()
            run(request["index"])
            reply = {"seconds": time.monotonic() - start, "start": start}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
