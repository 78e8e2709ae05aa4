"""Fusion with default settings, as a user meets it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gestalt as flow
import gestalt.nn.functional as F

PROGRAM = """
import gestalt as flow, gestalt.nn.functional as F
gate, up = flow.randn(256, 256), flow.randn(256, 256)
print((F.silu(gate) * up).max().item())
"""


def run(**variables):
    command = [sys.executable, "-c", PROGRAM]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_the_profile_names_the_ops_of_a_kernel_and_fusion_can_be_switched_off(tmp_path):
    outputs = []
    for switch, expected in ("1", {"silu+mul"}), ("0", {"silu", "mul"}):
        path = tmp_path / f"{switch}.json"
        outputs.append(run(GESTALT_FUSE=switch, GESTALT_PROFILE=str(path)).stdout)
        names = {event.get("name") for event in json.loads(path.read_text())}
        assert names & {"silu+mul", "silu", "mul"} == expected
    assert float(outputs[0]) > 0 and outputs[0] == outputs[1]
    assert "GESTALT_FUSE must be 0 or 1" in run(GESTALT_FUSE="no").stderr


def test_a_result_keeps_its_value_when_its_input_changes():
    x, values = flow.ones(256, 256), np.ones((256, 256), np.float32)
    results = [x * 2, flow.from_dlpack(values) * 2]
    x.add_(1)
    values += 1
    flow.evaluate(*results)
    assert [result.max().item() for result in results] == [2, 2]


def test_the_fused_ops_match_their_parts():
    x, branch, weight = flow.randn(6, 8), flow.randn(6, 8), flow.randn(5, 8)
    scale, labels = flow.rand(8), flow.randint(5, (6,))
    normed, stream = F.add_layer_norm(x, branch, scale)
    pairs = [
        (stream, x + branch),
        (normed, F.layer_norm(x + branch, 8, scale)),
        (F.add_rms_norm(x, branch, scale)[0], F.rms_norm(x + branch, 8, scale)),
        (F.linear_activation(x, weight, None, "silu"), F.silu(F.linear(x, weight))),
        (F.linear_cross_entropy(x, weight, labels), F.cross_entropy(F.linear(x, weight), labels)),
    ]
    for fused, plain in pairs:
        np.testing.assert_allclose(fused.numpy(), plain.numpy(), rtol=1e-5, atol=1e-6)
    with pytest.raises(ValueError, match="one of relu"):
        F.linear_activation(x, weight, None, "tanh")


def test_the_benchmarks_llama_learns():
    script = Path(__file__).parents[2] / "bench/models.py"
    command = [sys.executable, script, "gestalt", "--device", "cpu", "--small", "llama3_8b_quarter"]
    first, last = json.loads(subprocess.check_output(command))["losses"]
    assert last < first - 1
