"""How a tensor lies along one axis of its placement."""

from __future__ import annotations

from dataclasses import dataclass

_SPLIT = 1024


@dataclass(frozen=True, repr=False)
class sbp:
    """The type of `broadcast`, `partial_sum` and what `split` gives."""

    code: int  # a gt_sbp

    def __call__(self) -> sbp:
        """OneFlow's older scripts write `broadcast()`."""
        return self

    def __repr__(self) -> str:
        names = {1: "broadcast", 2: "partial_sum"}
        return "gestalt.sbp." + names.get(self.code, f"split(dim={self.code - _SPLIT})")


broadcast = sbp(1)
"""Each rank along the axis holds a copy of the whole."""
partial_sum = sbp(2)
"""Each rank along the axis holds a tensor of the whole shape, and the value is their sum."""


def split(dim: int) -> sbp:
    """Each rank along the axis holds one piece of dimension `dim`."""
    if not -8 <= dim < 8:
        raise ValueError(f"a tensor has at most 8 dimensions, so it cannot be split along {dim}")
    return sbp(_SPLIT + dim)
