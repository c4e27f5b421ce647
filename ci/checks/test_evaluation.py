"""Perplexity, KL divergence, HellaSwag and importance matrices, against llama.cpp's."""

import json
import random
import re
import subprocess

import gguf
import numpy as np
import pytest
from support import LICENCE, run

# One sequence at a time, so that -b means the same to both.
CHUNKS = ["-c", 256, "-b", 256, "--chunks", 2]

# SmolLM2's rows are no multiple of 256 long, so the large blocks get GPT-2.
SMALL_BLOCKS = ["f32", "f16", "bf16", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl", "mxfp4"]
LARGE_BLOCKS = ["q6_k", "q5_k", "q4_k", "q3_k", "q2_k", "iq4_xs"]
LARGE_BLOCKS += ["q5_k_s", "q5_k_m", "q4_k_s", "q4_k_m", "q3_k_s", "q3_k_m", "q3_k_l"]


def ours_json(command, model, *flags):
    return json.loads(run("lab-engine", command, "-m", model, *flags, "--json"))


def llama(program, model, *flags):
    """What it prints, on either stream."""
    words = [str(w) for w in [program, "-m", model, *flags]]
    result = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, stdin=subprocess.DEVNULL)
    output = result.stdout.decode(errors="replace")
    assert result.returncode == 0, output[-2000:]
    return output


def numbers(pattern, text):
    return [float(x) for x in re.search(pattern, text).groups()]


def check_perplexity(our_file, their_file):
    """First with f32 activations, since conda-forge's llama.cpp hands a batch of 32 or more to BLAS.

    Rounding activations adds noise that so few tokens do not average out, so what the default costs
    is measured on the whole text.
    """
    text = ["-f", LICENCE, *CHUNKS]
    mine = ours_json("perplexity", our_file, *text, "--activations", "f32")
    value, error = numbers(
        r"Final estimate: PPL = (\S+) \+/- (\S+)", llama("llama-perplexity", their_file, *text)
    )
    exact, default = (
        ours_json("perplexity", our_file, "-f", LICENCE, "--chunks", 16, "--activations", activations)
        for activations in ["f32", "auto"]
    )
    cost = default["perplexity"] / exact["perplexity"] - 1
    print(f"ours differs by {mine['perplexity'] / value - 1:+.3%}; the default activations add {cost:+.2%}")
    assert mine["tokens"] == 2 * 127
    assert mine["perplexity"] == pytest.approx(value, rel=0.005)
    assert mine["perplexity_error"] == pytest.approx(error, rel=0.005)
    assert abs(cost) < 0.015


@pytest.mark.parametrize("kind", SMALL_BLOCKS + LARGE_BLOCKS)
def test_perplexity(kind, ours, request):
    model = ours(request.getfixturevalue("gpt2" if kind in LARGE_BLOCKS else "smollm"), kind)
    found = {t.tensor_type.name for t in gguf.GGUFReader(model).tensors if t.name.endswith("ffn_up.weight")}
    assert found == {re.sub(r"(?<=_k)_[sml]$", "", kind).upper()}  # no mix gives these another type
    check_perplexity(model, model)


def test_perplexity_of_sfp(smollm, ours):
    """llama.cpp has no SFP, so it gets the same values as f32."""
    model = ours(smollm, "sfp")
    assert json.loads(run("lab-engine", "info", model))["tensors"]["sfp"] >= 30 * 7
    check_perplexity(model, ours(model, "f32"))


def test_perplexity_of_mxfp4_moe(tmp_path):
    """On generated weights, since no real model with experts is small enough."""
    model = run("lab-engine", "synth", "moe-small:1", "--type", "mxfp4_moe", "--cache", tmp_path).strip()
    assert json.loads(run("lab-engine", "info", model))["tensors"]["mxfp4"] == 3
    check_perplexity(model, model)


def test_no_type_is_left_out():
    assert set(json.loads(run("lab-engine", "list"))["types"]) == {
        *SMALL_BLOCKS,
        *LARGE_BLOCKS,
        "sfp",
        "mxfp4_moe",
    }


@pytest.mark.parametrize("writer", ["lab-engine", "llama-perplexity"])
def test_kl_divergence_from_either_ones_base_file(writer, smollm, ours, tmp_path):
    base = [*CHUNKS, "--kl-divergence-base", tmp_path / "base"]
    command = [writer, "perplexity"] if writer == "lab-engine" else [writer]
    run(*command, "-m", ours(smollm, "f32"), "-f", LICENCE, *base)
    # Q4_0's values as f32, so that neither engine adds rounding of its own.
    model = ours(ours(smollm, "q4_0"), "f32")
    mine = ours_json("perplexity", model, "--kl-divergence", *base)
    output = llama("llama-perplexity", model, "--kl-divergence", *base)
    theirs = {
        ("kl_divergence", "kl_divergence_error"): r"Mean +KLD: +(\S+) ± +(\S+)",
        ("reference_perplexity", "reference_perplexity_error"): r"Mean PPL\(base\) +: +(\S+) ± +(\S+)",
        ("perplexity_ratio", "perplexity_ratio_error"): r"Mean PPL\(Q\)/PPL\(base\) +: +(\S+) ± +(\S+)",
    }
    for keys, pattern in theirs.items():
        print(keys[0], mine[keys[0]], numbers(pattern, output)[0])
        assert [mine[key] for key in keys] == pytest.approx(numbers(pattern, output), rel=0.005)
    assert [mine["kl_quantiles"]["0.5"]] == pytest.approx(numbers(r"Median +KLD: +(\S+)", output), rel=0.02)
    (same,) = numbers(r"Same top p: +(\S+)", output)
    print(f"flips: ours {mine['flips']:.2%}, llama.cpp's {1 - same / 100:.2%}")
    assert mine["flips"] == pytest.approx(1 - same / 100, abs=2.1 / mine["tokens"])


def test_hellaswag_draws_and_answers_the_same_tasks(smollm, ours, tmp_path):
    """Each task continues a passage of the licence, beside three endings from elsewhere in it."""
    words, chance, lines = LICENCE.read_text().split(), random.Random(1), []
    for _ in range(60):
        start, *others = chance.sample(range(len(words) - 20), 4)
        answer = chance.randrange(4)
        others.insert(answer, start + 12)
        endings = [" ".join(words[at : at + chance.randint(1, 6)]) for at in others]
        lines += [" ".join(words[start : start + 12]), str(answer), *endings]
    (tmp_path / "tasks").write_text("\n".join(lines) + "\n")
    flags = ["-m", ours(smollm, "f32"), "-f", tmp_path / "tasks", "--hellaswag", "--hellaswag-tasks", 24]
    mine, theirs = (
        [float(x) for x in re.findall(r"^\d+\t([\d.]+)", run(*command, *flags), re.MULTILINE)]
        for command in (["lab-engine", "perplexity"], ["llama-perplexity"])
    )
    print(f"accuracy: ours {mine[-1]}%, llama.cpp's {theirs[-1]}%")
    assert len(mine) == 24
    assert 30 < mine[-1] < 95
    assert mine == pytest.approx(theirs, abs=1e-6)  # after each task


@pytest.fixture(scope="module")
def imatrices(gpt2, ours, tmp_path_factory):
    """Ours, llama-imatrix's, and the same in its older format."""
    paths = [tmp_path_factory.mktemp("imatrix") / name for name in ["ours.gguf", "theirs.gguf", "theirs.dat"]]
    model, text = ours(gpt2, "f32"), ["-f", LICENCE, *CHUNKS]
    ours_json("imatrix", model, *text, "-o", paths[0])
    llama("llama-imatrix", model, *text, "-o", paths[1])
    llama("llama-imatrix", model, "--in-file", paths[1], "--output-format", "dat", "-o", paths[2])
    return paths


def test_the_importance_matrix_is_the_same(imatrices):
    mine, theirs = ({t.name: t.data for t in gguf.GGUFReader(path).tensors} for path in imatrices[:2])
    assert {name: t.shape for name, t in mine.items()} == {name: t.shape for name, t in theirs.items()}
    worst = max(np.abs(mine[name] / theirs[name] - 1).max() for name in theirs)
    print(f"{len(mine)} tensors; the largest relative difference is {worst:.1e}")
    assert worst < 0.02


def test_either_ones_importance_matrix_improves_a_model(imatrices, gpt2, ours, tmp_path):
    exact, text = ours(gpt2, "f32"), ["-f", LICENCE.with_name("Apache-2.0"), *CHUNKS]
    ours_json("perplexity", exact, *text, "--kl-divergence-base", tmp_path / "base")

    def divergence(model):
        flags = ["--kl-divergence", "--kl-divergence-base", tmp_path / "base", "--activations", "f32"]
        return ours_json("perplexity", model, *flags)["kl_divergence"]

    weighed, model = [], tmp_path / "model.gguf"
    for path in imatrices:
        run("lab-engine", "convert", exact, model, "--type", "q3_k", "--imatrix", path)
        weighed.append(divergence(model))
    run("llama-quantize", "--imatrix", imatrices[0], exact, model, "q3_k_s")
    plain = divergence(ours(gpt2, "q3_k"))
    print(f"KL: {plain:.4f} without, {np.round(weighed, 4)} with; llama-quantize's {divergence(model):.4f}")
    assert max(weighed) < 0.9 * plain
