"""Some of the samples of each op in PyTorch's database. op_database.py itself runs them all."""

from importlib.util import find_spec
from pathlib import Path

import pytest


@pytest.mark.skipif(
    not all(map(find_spec, ["torch", "expecttest"])), reason="needs torch and expecttest"
)
@pytest.mark.parametrize(
    "ranks, dtypes, samples", [(1, "float32,bfloat16,int64,bool", 6), (3, "float32", 4)]
)
def test_ops_give_pytorchs_results(launch, device, monkeypatch, ranks, dtypes, samples):
    monkeypatch.setenv("PYTHONHASHSEED", "0")
    options = f"--dtypes={dtypes}", f"--samples={samples}", f"--device={device}"
    summary = launch(ranks, Path(__file__).parent / "op_database.py", *options).stdout
    assert int(summary.split()[0]) >= 380 and summary.endswith(" 0 wrong\n"), summary
