"""The weight formats and mixes, against gguf-py, ggml's encoders and llama-quantize."""

import ctypes
import functools
import shutil
import subprocess
from pathlib import Path

import gguf
import huggingface_hub
import numpy as np
import pytest
import safetensors

QUANTISED = "q8_0 q5_0 q5_1 q4_0 q4_1 q2_k q3_k q4_k q5_k q6_k iq4_nl iq4_xs mxfp4".split()
SHAPE = (256, 1536)


def gguf_type(kind):
    return gguf.GGMLQuantizationType[kind.upper()]


def through(action, kind, *arrays):
    data = b"".join(a.tobytes() for a in arrays)
    return subprocess.run(
        ["format-filter", action, kind], input=data, stdout=subprocess.PIPE, check=True
    ).stdout


def our_blocks(kind, values, importance):
    if importance is None:
        return np.frombuffer(through("encode", kind, values), np.uint8)
    return np.frombuffer(through("weigh", kind, values, np.broadcast_to(importance, values.shape)), np.uint8)


@functools.cache
def ggml_quantize_chunk():
    """The function that llama-quantize encodes with."""
    library = Path(shutil.which("llama-quantize")).resolve().parents[1] / "lib" / "libggml-base.so"
    function = ctypes.CDLL(str(library)).ggml_quantize_chunk
    function.argtypes = [ctypes.c_int, *[ctypes.c_void_p] * 2, *[ctypes.c_int64] * 3, ctypes.c_void_p]
    function.restype = ctypes.c_size_t
    return function


def their_blocks(kind, values, importance):
    out = np.empty(values.nbytes, np.uint8)
    weights = None if importance is None else importance.ctypes.data
    size = ggml_quantize_chunk()(
        gguf_type(kind), values.ctypes.data, out.ctypes.data, 0, *values.shape, weights
    )
    return out[:size]


def real_matrices(model, names, transposed):
    path = huggingface_hub.hf_hub_download(model, "model.safetensors")
    with safetensors.safe_open(path, "pt") as file:
        for name in names:
            matrix = file.get_tensor(name).float().numpy()
            matrix = matrix.T if transposed else matrix
            yield matrix[:: len(matrix) // 96, : matrix.shape[1] // 256 * 256]


@functools.cache
def matrices(source):
    random = np.random.default_rng(1)
    parts = {
        "normal": lambda: [0.02 * random.standard_normal(SHAPE)],
        "heavy-tailed": lambda: [0.02 * random.standard_t(3, SHAPE)],
        "offset": lambda: [0.02 * (random.standard_normal(SHAPE) + shift) for shift in (-20, -2, 2, 20)],
        "gpt2": lambda: real_matrices(
            "openai-community/gpt2",
            [
                f"h.{n}.{p}.weight"
                for n in (0, 6, 11)
                for p in ("attn.c_attn", "attn.c_proj", "mlp.c_fc", "mlp.c_proj")
            ],
            transposed=True,
        ),
        "smollm2": lambda: real_matrices(
            "HuggingFaceTB/SmolLM2-135M-Instruct",
            [
                f"model.layers.{n}.{p}_proj.weight"
                for n in (0, 15, 29)
                for p in ("self_attn.q", "self_attn.v", "mlp.up", "mlp.down")
            ],
            transposed=False,
        ),
    }[source]()
    return [np.ascontiguousarray(part, np.float32) for part in parts]


@pytest.mark.parametrize("kind", ["f16", "bf16", *QUANTISED])
def test_we_decode_bit_for_bit(kind):
    size = gguf.GGML_QUANT_SIZES[gguf_type(kind)][1]
    noise = np.random.default_rng(2).integers(0, 256, size * (2**20 // size), np.uint8)
    for blocks in (noise, their_blocks(kind, matrices("heavy-tailed")[0], None)):
        with np.errstate(all="ignore"):
            want = gguf.quants.dequantize(blocks, gguf_type(kind))
        got = np.frombuffer(through("decode", kind, blocks), np.float32)
        numbers = ~np.isnan(want)
        assert np.array_equal(np.isnan(got), ~numbers)
        assert got[numbers].tobytes() == want[numbers].tobytes()


@pytest.mark.parametrize("kind", ["f16", "bf16"])
def test_we_round_floats_to_the_same_bits(kind):
    values = matrices("heavy-tailed")[0]
    assert np.array_equal(our_blocks(kind, values, None), their_blocks(kind, values, None))


def error_ratios(kind, source, spread):
    """Our RMS error over ggml's, for each matrix. Importance is log-normal; a spread of 0 means none."""
    random = np.random.default_rng(3)
    for values in matrices(source):
        weights = random.lognormal(0, spread, values.shape[1]).astype(np.float32)
        errors = []
        for encode in (our_blocks, their_blocks):
            decoded = gguf.quants.dequantize(
                encode(kind, values, weights if spread else None), gguf_type(kind)
            )
            errors.append(np.sum(weights * (decoded.reshape(values.shape) - values) ** 2, dtype=np.float64))
        yield (errors[0] / errors[1]) ** 0.5


@pytest.mark.parametrize("spread", [0, 0.5, 2], ids=["plain", "mild-importance", "sharp-importance"])
@pytest.mark.parametrize("source", ["normal", "heavy-tailed", "offset", "gpt2", "smollm2"])
@pytest.mark.parametrize("kind", QUANTISED)
def test_we_encode_at_least_as_well(kind, source, spread):
    ratios = list(error_ratios(kind, source, spread))
    print(f"our error over ggml's: mean {np.mean(ratios):.3f}, worst {np.max(ratios):.3f}")
    assert np.max(ratios) < 1.02
