"""The weight formats and mixes, against gguf-py, ggml's encoders and llama-quantize."""

import ctypes
import functools
import re
import shutil
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
import transformers
from support import LICENCE, PROSE, run

# To llama-quantize the names of the other formats mean a mix with a longer name, or nothing.
SHARED_NAMES = ["q8_0", "q5_0", "q5_1", "q4_0", "q4_1", "q2_k", "q6_k", "iq4_nl", "iq4_xs"]
QUANTISED = [*SHARED_NAMES, "q3_k", "q4_k", "q5_k", "mxfp4"]
MIXES = [*SHARED_NAMES, "f16", "bf16", "mxfp4_moe", "q3_k_l", *(f"q{n}_k_{s}" for n in "345" for s in "sm")]
SHAPE = (256, 1536)
REAL_MODELS = {
    "gpt2": ("openai-community/gpt2", (0, 6, 11)),
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", (0, 15, 29)),
}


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


def real_matrices(name, layers):
    """About 96 rows of each projection of some layers, and the mean square of its inputs on prose."""
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    found = []

    def record(module, inputs):
        matrix = module.weight if isinstance(module, torch.nn.Linear) else module.weight.T
        cols = matrix.shape[1] // 256 * 256
        found.append((matrix[:: len(matrix) // 96, :cols], inputs[0][0, :, :cols].square().mean(0)))

    for path, module in model.named_modules():
        if any(f".{n}." in path for n in layers) and getattr(module, "weight", torch.empty(0)).ndim == 2:
            module.register_forward_pre_hook(record)
    with torch.no_grad():
        model(**transformers.AutoTokenizer.from_pretrained(name)(PROSE, return_tensors="pt"))
    return [(matrix.detach(), importance) for matrix, importance in found]


@functools.cache
def matrices(source):
    """Pairs of a matrix and the importance of its columns."""
    if source in REAL_MODELS:
        pairs = real_matrices(*REAL_MODELS[source])
    else:
        random = np.random.default_rng(1)
        values = random.standard_t(3, SHAPE) if source == "heavy-tailed" else random.standard_normal(SHAPE)
        pairs = [
            (0.02 * (values + shift), random.lognormal(0, spread, SHAPE[1]))
            for shift in ((-20, -2, 2, 20) if source == "offset" else (0,))
            for spread in (0.5, 2)
        ]
    return [[np.ascontiguousarray(array, np.float32) for array in pair] for pair in pairs]


@pytest.mark.parametrize("kind", ["f16", "bf16", *QUANTISED])
def test_we_decode_bit_for_bit(kind):
    size = gguf.GGML_QUANT_SIZES[gguf_type(kind)][1]
    noise = np.random.default_rng(2).integers(0, 256, size * (2**20 // size), np.uint8)
    for blocks in (noise, their_blocks(kind, matrices("heavy-tailed")[0][0], None)):
        with np.errstate(all="ignore"):
            want = gguf.quants.dequantize(blocks, gguf_type(kind))
        got = np.frombuffer(through("decode", kind, blocks), np.float32)
        numbers = ~np.isnan(want)
        assert np.array_equal(np.isnan(got), ~numbers)
        assert got[numbers].tobytes() == want[numbers].tobytes()


@pytest.mark.parametrize("kind", ["f16", "bf16"])
def test_we_round_floats_to_the_same_bits(kind):
    values = matrices("heavy-tailed")[0][0]
    assert np.array_equal(our_blocks(kind, values, None), their_blocks(kind, values, None))


def error_ratio(kind, values, importance):
    """Our RMS error over ggml's, weighted by the importance if there is one."""
    errors = []
    for encode in (our_blocks, their_blocks):
        decoded = gguf.quants.dequantize(encode(kind, values, importance), gguf_type(kind))
        squares = (decoded.reshape(values.shape) - values) ** 2
        errors.append(np.sum(squares if importance is None else importance * squares, dtype=np.float64))
    return (errors[0] / errors[1]) ** 0.5


@pytest.mark.parametrize("weighed", [False, True], ids=["plain", "importance"])
@pytest.mark.parametrize("source", ["normal", "heavy-tailed", "offset", *REAL_MODELS])
@pytest.mark.parametrize("kind", QUANTISED)
def test_we_encode_at_least_as_well(kind, source, weighed):
    ratios = [error_ratio(kind, values, weights if weighed else None) for values, weights in matrices(source)]
    print(f"our error over ggml's: mean {np.mean(ratios):.3f}, worst {np.max(ratios):.3f} of {len(ratios)}")
    assert np.max(ratios) < 1.02


def layer_shapes(family, width, kv_width, experts):
    square, vector = (width, width), (width,)
    shapes = {"attn_norm.weight": vector, "ffn_norm.weight": vector, "attn_output.weight": square}
    if family == "gpt2":
        shapes |= {"attn_qkv.weight": (3 * width, width), "ffn_up.weight": square, "ffn_down.weight": square}
        return shapes | {name.replace("weight", "bias"): shape[:1] for name, shape in shapes.items()}
    shapes |= {
        "attn_q.weight": square,
        "attn_k.weight": (kv_width, width),
        "attn_v.weight": (kv_width, width),
    }
    if family.startswith("qwen2"):
        shapes |= {"attn_q.bias": vector, "attn_k.bias": (kv_width,), "attn_v.bias": (kv_width,)}
    for part in ("gate", "up", "down"):
        if experts:
            shapes |= {f"ffn_{part}_exps.weight": (experts, *square), "ffn_gate_inp.weight": (experts, width)}
        else:
            shapes[f"ffn_{part}.weight"] = square
        if family == "qwen2moe":
            shapes |= {f"ffn_{part}_shexp.weight": square, "ffn_gate_inp_shexp.weight": vector}
    return shapes


def write_gguf(writer, tensors):
    for name, values in tensors.items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_model(folder, family, layers, width=256, kv_heads=4, experts=0, tied=False, fill=np.zeros):
    """A model with four heads, and an importance matrix of ones for its layers."""
    shapes = {"token_embd.weight": (64, width), "output_norm.weight": (width,)}
    if not tied:
        shapes["output.weight"] = (64, width)
    if family == "gpt2":
        shapes |= {"position_embd.weight": (64, width), "output_norm.bias": (width,)}
    for name, shape in layer_shapes(family, width, width // 4 * kv_heads, experts).items():
        shapes |= {f"blk.{layer}.{name}": shape for layer in range(layers)}
    model = gguf.GGUFWriter(folder / "f32.gguf", family)
    model.add_block_count(layers)
    model.add_context_length(64)
    model.add_embedding_length(width)
    model.add_feed_forward_length(width)
    model.add_head_count(4)
    model.add_head_count_kv(kv_heads)
    (model.add_layer_norm_eps if family == "gpt2" else model.add_layer_norm_rms_eps)(1e-5)
    if experts:
        model.add_expert_count(experts)
        model.add_expert_used_count(2)
        model.add_expert_feed_forward_length(width)
        model.add_expert_shared_feed_forward_length(width)
    write_gguf(model, {name: fill(shape).astype(np.float32) for name, shape in shapes.items()})

    imatrix = gguf.GGUFWriter(folder / "imatrix.gguf", "imatrix")
    imatrix.add_type("imatrix")
    imatrix.add_array("imatrix.datasets", ["ones"])
    imatrix.add_uint32("imatrix.chunk_count", 1)
    imatrix.add_uint32("imatrix.chunk_size", 1)
    sums = {
        f"{name}.{part}": np.ones((shape[0] if len(shape) == 3 else 1, cols), np.float32)
        for name, shape in shapes.items()
        for part, cols in (("in_sum2", width), ("counts", 1))
        if name.startswith("blk.") and len(shape) > 1
    }
    write_gguf(imatrix, sums)


MODELS = {
    "dense": {"family": "llama", "layers": 16},
    "grouped-query": {"family": "llama", "layers": 9, "kv_heads": 1, "tied": True},
    "rows-of-96": {"family": "llama", "layers": 8, "width": 96, "kv_heads": 2},
    "80-layers": {"family": "llama", "layers": 80, "width": 32, "kv_heads": 2},
    "80-layers-ungrouped": {"family": "llama", "layers": 80, "width": 32},
    "80-layers-qwen": {"family": "qwen2", "layers": 80, "width": 32},
    "8-experts": {"family": "llama", "layers": 2, "kv_heads": 2, "experts": 8},
    "shared-expert": {"family": "qwen2moe", "layers": 8, "experts": 2},
    "gpt2": {"family": "gpt2", "layers": 12, "tied": True},
}


@pytest.fixture(scope="module", params=MODELS)
def model(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    write_model(folder, **MODELS[request.param])
    yield folder
    shutil.rmtree(folder)


def convert(source, kind, output, *flags):
    run("lab-engine", "convert", source, "--type", kind, "-o", output, "-t", 1, *flags)
    return output


def both_files(folder, kind, weighed):
    """Ours and llama-quantize's, from the folder's f32.gguf and imatrix.gguf."""
    flags = ["--imatrix", folder / "imatrix.gguf"] if weighed else []
    run("llama-quantize", *flags, folder / "f32.gguf", folder / "theirs.gguf", kind, 1)
    return convert(folder / "f32.gguf", kind, folder / "ours.gguf", *flags), folder / "theirs.gguf"


def types(path):
    reader = gguf.GGUFReader(path)
    return reader.fields["general.file_type"].contents(), {t.name: t.tensor_type.name for t in reader.tensors}


@pytest.mark.parametrize(
    ("kind", "weighed"),
    [
        *((kind, False) for kind in MIXES),
        *((kind, True) for kind in ("q4_0", "q5_0", "iq4_nl", "iq4_xs", "q4_k_m")),
    ],
)
def test_we_give_each_tensor_llama_quantizes_type(kind, weighed, model):
    ours, theirs = both_files(model, kind, weighed)
    assert types(ours) == types(theirs)


@pytest.mark.parametrize("kind", MIXES)
def test_we_read_llama_quantizes_files_bit_for_bit(kind, tmp_path):
    write_model(tmp_path, "llama", layers=2, experts=2, fill=np.random.default_rng(4).standard_normal)
    run("llama-quantize", tmp_path / "f32.gguf", tmp_path / "theirs.gguf", kind, 1)
    decoded = convert(tmp_path / "theirs.gguf", "f32", tmp_path / "ours.gguf")
    ours = {t.name: t.data for t in gguf.GGUFReader(decoded).tensors}
    for tensor in gguf.GGUFReader(tmp_path / "theirs.gguf").tensors:
        want = gguf.quants.dequantize(tensor.data, tensor.tensor_type)
        assert ours[tensor.name].tobytes() == want.tobytes(), tensor.name


def test_we_refuse_every_other_type_by_name(tmp_path):
    ours = {gguf_type(kind) for kind in ["f32", "f16", "bf16", *QUANTISED]}
    for kind in sorted(set(gguf.GGMLQuantizationType) - ours):
        writer = gguf.GGUFWriter(tmp_path / "other.gguf", "llama")
        writer.add_tensor("w", np.zeros((1, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8), raw_dtype=kind)
        write_gguf(writer, {})
        result = subprocess.run(["lab-engine", "info", writer.path], capture_output=True, text=True)
        assert result.returncode == 2
        assert f"tensor w has type {kind.name.lower()}, which is not supported" in result.stderr


PASSAGES = ["-c", 512, "-b", 512, "--chunks", 3]


@pytest.fixture(scope="module")
def calibrated(gpt2, tmp_path_factory):
    """A folder with GPT-2 in f32, its logits on one text, and its importance matrix from another."""
    folder = tmp_path_factory.mktemp("calibrated")
    model = convert(gpt2, "f32", folder / "f32.gguf")
    other = LICENCE.with_name("GFDL-1.3")
    run("llama-imatrix", "-m", model, "-f", other, *PASSAGES, "--no-ppl", "-o", folder / "imatrix.gguf")
    run("llama-perplexity", "-m", model, "-f", LICENCE, *PASSAGES, "--kl-divergence-base", folder / "logits")
    yield folder
    shutil.rmtree(folder)


# Less RMS error need not mean a better model: it matters which weights bear it.
@pytest.mark.parametrize("weighed", [False, True], ids=["plain", "importance"])
@pytest.mark.parametrize("kind", ["q2_k", "q3_k_m", "iq4_xs", "q4_k_m"])
def test_our_files_predict_as_well(kind, weighed, calibrated):
    def divergence(model):
        base = ["--kl-divergence", "--kl-divergence-base", calibrated / "logits"]
        output = run("llama-perplexity", "-m", model, *PASSAGES, *base)
        return float(re.search(r"Mean +KLD: +(\S+)", output).group(1))

    ours, theirs = map(divergence, both_files(calibrated, kind, weighed))
    print(f"KL divergence from f32: our file {ours:.3f}, llama-quantize's {theirs:.3f}")
    assert ours < 1.05 * theirs  # the standard error of each is about 3%
