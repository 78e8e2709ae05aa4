"""The `gestalt` command. Importing transformers is slow, so each job runs many commands."""

import importlib.util
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("commands.py")


@pytest.fixture(scope="module")
def extra():
    for name in "torch", "transformers", "datasets", "peft", "tensorboard":
        if not importlib.util.find_spec(name):
            pytest.skip(f"{name} is not installed")


def test_help_and_mistakes_come_from_one_rank(launch):
    assert launch(1, "-m", "gestalt", "train", "--help").stdout.count("--lora RANK") == 2
    flags = "--model", "m", "--data", "d", "--out", "o", "--steps", "0"
    done = launch(2, "-m", "gestalt", "train", *flags, succeeds=False)
    assert done.stderr.count("'0' must be a whole number of at least 1") == 1
    assert "Traceback" not in done.stderr


def test_the_command_on_a_tiny_transformers_model(extra, launch, device, tmp_path):
    launch(1, SCRIPT, device, tmp_path)
    launch(4, SCRIPT, device, tmp_path)


def test_fine_tuning_smollm2_for_transformers(extra, launch, device, tmp_path):
    import huggingface_hub

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    if not isinstance(huggingface_hub.try_to_load_from_cache(name, "model.safetensors"), str):
        pytest.skip(f"run scripts/fetch-peers to download {name}")
    launch(4, SCRIPT, device, tmp_path, "smollm2_on_four_ranks")
    launch(1, SCRIPT, device, tmp_path, "smollm2_on_one_rank")
