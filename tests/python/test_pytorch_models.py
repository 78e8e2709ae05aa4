"""Unmodified PyTorch models, through `gestalt.torch`."""

import importlib.util
from pathlib import Path

import pytest


@pytest.mark.parametrize("ranks", [1, 3])
def test_transformers_timm_and_peft_match_pytorch(launch, device, tmp_path, ranks):
    for name in "torch", "transformers", "timm", "peft":
        if not importlib.util.find_spec(name):
            pytest.skip(f"{name} is not installed")
    launch(ranks, Path(__file__).with_name("pytorch_models.py"), device, tmp_path)


def test_the_package_alone_leaves_pytorch_unimported(launch):
    launch(1, "-c", "import sys, gestalt; assert 'torch' not in sys.modules")
