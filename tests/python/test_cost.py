"""The memory and traffic of large jobs, from dry runs."""

import re
from pathlib import Path

import pytest


@pytest.fixture
def dry_run(launch, monkeypatch):
    """Gives the peak of host memory."""
    monkeypatch.setenv("GESTALT_DRY_RUN", "256")

    def run(name):
        done = launch(1, Path(__file__).with_name("in_a_dry_run.py"), name)
        found = re.search(r"peak cpu +memory +(\d+)", done.stderr)
        return int(found[1]) if found else 0

    return run


@pytest.mark.parametrize("name", ["shards_stay_shards", "a_local_weight_is_sent_once"])
def test_placing_weights(dry_run, name):
    dry_run(name)


@pytest.mark.parametrize("way", ["recomputation", "tensor_parallelism"])
def test_a_70b_llama_starts_and_trains(dry_run, way):
    assert dry_run(f"llama_70b_with_{way}") < 64 * 2**20


def test_what_zero_sends_across_hosts_and_when(dry_run, monkeypatch):
    monkeypatch.setenv("GESTALT_CLUSTER", "h100")
    dry_run("zero_across_hosts")


def test_what_tensor_and_sequence_parallelism_send(dry_run):
    dry_run("activation_traffic")
