"""Random programs with views, writes, `data`, autocast, accumulation and special values.

GESTALT_TEST_SEEDS=FIRST:END chooses other programs, or more.
"""

import os
import pickle
from pathlib import Path

import pytest


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_random_programs_match_one_rank_and_pytorch(launch, device, tmp_path):
    pytest.importorskip("torch")
    from program_writer import write_program

    seeds = range(*map(int, os.environ.get("GESTALT_TEST_SEEDS", "0:200").split(":")))
    runner, file = Path(__file__).with_name("program_runner.py"), tmp_path / "programs"
    for ranks, share in (3, seeds[::2]), (4, seeds[1::2]):
        file.write_bytes(pickle.dumps([write_program(seed) for seed in share]))
        done = launch(ranks, runner, device, file)
        assert f"{len(share)} of {len(share)} programs agree" in done.stdout
        assert "warning" not in done.stderr.lower()
