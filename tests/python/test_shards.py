"""What views and slices of split tensors send."""

from pathlib import Path

import pytest


@pytest.mark.parametrize("ranks", [3, 4])
def test_views_and_slices_exchange_shards_and_do_not_gather(launch, device, ranks):
    launch(ranks, Path(__file__).parent / "shards_stay_split.py", device)
