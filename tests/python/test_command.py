"""The `gestalt` command. Importing transformers is slow, so each job runs many commands."""

import importlib.util
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("commands.py")
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def has_smollm2():
    import huggingface_hub

    return isinstance(huggingface_hub.try_to_load_from_cache(SMOLLM2, "model.safetensors"), str)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("command")


@pytest.fixture(scope="module")
def report(launch, device, folder):
    for name in "torch", "transformers", "datasets", "peft", "tensorboard":
        if not importlib.util.find_spec(name):
            pytest.skip(f"{name} is not installed")
    given = SCRIPT, device, folder, "" if has_smollm2() else "^(?!smol)"
    return launch(1, *given).stdout + launch(4, *given).stdout


def test_help_and_mistakes_come_from_one_rank(launch):
    assert launch(1, "-m", "gestalt", "train", "--help").stdout.count("--lora RANK") == 2
    flags = "--model", "m", "--data", "d", "--out", "o", "--steps", "0"
    done = launch(2, "-m", "gestalt", "train", *flags, succeeds=False)
    assert done.stderr.count("'0' must be a whole number of at least 1") == 1
    assert "Traceback" not in done.stderr


def test_the_command_on_tiny_transformers_models(report):
    assert "results_on_one_rank" in report and "layouts_give_the_one_rank_results" in report


def test_a_dry_run_of_a_transformers_model_needs_no_gpu(report, launch, folder, monkeypatch):
    monkeypatch.setenv("GESTALT_DRY_RUN", "8")
    monkeypatch.chdir(folder)
    flags = "--model mixtral --data texts.jsonl --out dry --steps 1 --device cuda --ep 2 --zero 3"
    assert "peak cuda memory" in launch(1, "-m", "gestalt", "train", *flags.split()).stderr


def test_transformers_generates_from_a_fine_tuned_smollm2(report):
    if not has_smollm2():
        pytest.skip(f"run scripts/fetch-peers to download {SMOLLM2}")
    assert "SmolLM2's losses" in report
