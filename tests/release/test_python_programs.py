"""A release's Python tests and examples, unchanged, with today's package."""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from commands import succeed
from releases import EXCEPTIONS, RELEASES, Pins


def outcomes(folder, report):
    """Runs the tests under folder/tests/python. Gives each one's outcome, and pytest's output."""
    options = "-q", f"--junitxml={report}", "-o", "junit_family=xunit1", f"--rootdir={folder}"
    command = sys.executable, "-m", "pytest", *options, "tests/python"
    # The other checks of the ranks end a job, but this one only warns.
    strict = os.environ | {"PYTHONWARNINGS": "error:the ranks' data differ"}
    done = subprocess.run(command, cwd=folder, env=strict, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    found = {}
    for case in ElementTree.parse(report).iter("testcase"):
        tags = {child.tag for child in case}
        outcome = "skipped" if "skipped" in tags else "passed"
        name = f"{case.get('file')}::{case.get('name')}"
        found[name] = "failed" if tags & {"failure", "error"} else outcome
    return found, done.stdout


def faults(found, excepted):
    broken = [name for name in found if found[name] == "failed" and name not in excepted]
    stale = [name for name in excepted if found.get(name, "passed") == "passed"]
    return [f"{name} fails" for name in broken] + [f"{name} needs no exception" for name in stale]


def test_the_released_tests_pass(source, tmp_path, capsys):
    found, output = outcomes(source, tmp_path / "report.xml")
    with capsys.disabled():
        print(f"\nThe Python tests of release {source.name}:\n{output}")
    assert "passed" in found.values()
    wrong = faults(found, [test for commit, test, *_ in EXCEPTIONS if commit == source.name])
    assert not wrong, "\n".join(wrong)


def test_each_exception_has_its_grounds():
    for commit, test, grounds, reason in EXCEPTIONS:
        assert commit in RELEASES and isinstance(grounds, Pins) and reason, test


def test_failures_and_stale_exceptions_are_found(tmp_path):
    (tmp_path / "tests/python").mkdir(parents=True)
    tests = "def test_good(): pass\ndef test_bad(): 1 / 0\ndef test_unready(nothing): pass\n"
    (tmp_path / "tests/python/test_it.py").write_text(tests)
    found, _ = outcomes(tmp_path, tmp_path / "report.xml")
    good, bad, unready, gone = (
        f"tests/python/test_it.py::test_{name}" for name in ("good", "bad", "unready", "gone")
    )
    assert faults(found, []) == [f"{bad} fails", f"{unready} fails"]
    assert faults(found, [bad, unready]) == []
    stale = [f"{good} needs no exception", f"{gone} needs no exception"]
    assert faults(found, [good, bad, unready, gone]) == stale


def write_llama(folder):
    """Random weights, under Hugging Face's names, for one layer with two heads."""
    vocabulary, width, hidden = 20, 16, 24
    config = {"model_type": "llama", "vocab_size": vocabulary, "hidden_size": width}
    config |= {"intermediate_size": hidden, "num_hidden_layers": 1, "num_attention_heads": 2}
    config |= {"rms_norm_eps": 1e-6, "tie_word_embeddings": True}
    (folder / "config.json").write_text(json.dumps(config))

    layer = {f"self_attn.{name}_proj": (width, width) for name in "qkvo"}
    layer |= {"mlp.gate_proj": (hidden, width), "mlp.up_proj": (hidden, width)}
    layer |= {"mlp.down_proj": (width, hidden)}
    layer |= {"input_layernorm": (width,), "post_attention_layernorm": (width,)}
    shapes = {f"layers.0.{name}": shape for name, shape in layer.items()}
    shapes |= {"embed_tokens": (vocabulary, width), "norm": (width,)}
    generator, header, data = np.random.default_rng(0), {}, b""
    for name, shape in shapes.items():
        values = generator.normal(0, 0.5, shape).astype("<f4").tobytes()
        offsets = [len(data), len(data) + len(values)]
        header[f"model.{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
        data += values
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)


def test_the_llama_example_learns(source, tmp_path):
    """The released tests always run gpt.py, but run llama.py only where transformers is."""
    write_llama(tmp_path)
    np.save(tmp_path / "tokens.npy", np.arange(18))
    command = [sys.executable, source / "examples/python/llama.py", "--model", tmp_path]
    command += "--tokens", tmp_path / "tokens.npy", "--export", tmp_path / "tuned"
    command += "--steps 10 --batch 2 --context 8 --lr 0.03".split()

    def losses(ranks):
        lines = succeed(*command, "--tp", ranks, ranks=ranks).splitlines()
        return [float(line.split()[-1]) for line in lines]

    alone = losses(1)
    assert len(alone) == 10 and alone[-1] < alone[0] - 1
    assert losses(2) == pytest.approx(alone, abs=1e-4)
    assert (tmp_path / "tuned/model.safetensors").exists()
