"""The lab's llama.cpp runner and its reader, on the real llama.cpp."""

import json
import shutil
from pathlib import Path

import pytest
from support import run


def test_the_worker_is_resident_and_its_logits_are_right(tmp_path):
    prefix = Path(shutil.which("llama-bench")).parent.parent
    flags = ["-m", "toy", "--type", "q8_0", "--test", "pp5,pp40,tg4@d20", "-t", "1", "-r", "1", "-o", "json"]
    report = json.loads(run("lab", "run", "--build", prefix, "--db", tmp_path / "db", *flags))
    assert len(report["cells"]) == 3
    for cell in report["cells"]:
        assert cell["metrics"]["kl_divergence"] < 1e-4
        assert cell["routes"]


def test_a_mixture_of_experts_is_checked_on_the_references_rows(tmp_path):
    prefix = Path(shutil.which("llama-bench")).parent.parent
    flags = ["-m", "toy-mixtral", "--type", "q8_0", "--test", "pp5,pp64,tg4", "-r", "1", "-o", "json"]
    report = json.loads(run("lab", "run", "--build", prefix, "--db", tmp_path / "db", *flags))
    assert [cell["metrics"]["kl_divergence"] < 1e-3 for cell in report["cells"]] == [True] * 3


@pytest.mark.parametrize("kind", ["md", "csv", "jsonl", "sql"])
def test_each_format_of_llama_bench_reads_as_its_json(kind, tmp_path):
    model = run("lab-engine", "synth", "toy", "--type", "q8_0", "--cache", tmp_path).strip()
    bench = f"llama-bench -m {model} -p 8 -n 2 -d 0,4 -o {kind} -oe json >{tmp_path}/out 2>{tmp_path}/err"
    run("sh", "-c", bench)
    log = (tmp_path / "err").read_text()
    rates = [row["avg_ts"] for row in json.loads(log[log.index("[\n") :])]
    cells = json.loads(run("lab", "import", "--dry-run", "-o", "json", tmp_path / "out"))["cells"]
    assert [cell["test"] for cell in cells] == ["pp8", "tg2", "pp8 @ d4", "tg2 @ d4"]
    assert [cell["value"] for cell in cells] == pytest.approx(rates, abs=0.01)
