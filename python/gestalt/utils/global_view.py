"""Running code that was written for local tensors on global ones."""

from contextlib import ContextDecorator
from typing import Any

from gestalt._global_mode import entered
from gestalt._nests import map_tensors
from gestalt._types import Placement, Sbp, Sbps, layout


class global_mode(ContextDecorator):
    """Inside the block, a new tensor that is given no placement has this one, and this SBP.

    Its `device`, if it has one, chooses the placement's device type. Blocks nest.
    """

    def __init__(
        self, enabled: bool, placement: Placement | None = None, sbp: Sbps | None = None
    ) -> None:
        self._mode: tuple[Placement, tuple[Sbp, ...]] | None = None
        if enabled:
            if placement is None or sbp is None:
                raise ValueError("global_mode needs both a placement and an sbp")
            self._mode = placement, tuple(map(Sbp, layout(placement, sbp)[1:]))

    def __enter__(self) -> None:
        entered.append(self._mode)

    def __exit__(self, *exception: object) -> None:
        entered.pop()


class current_global_mode:
    """The innermost `global_mode`. Unless `is_enabled`, its `placement` and `sbp` are None."""

    placement: Placement | None
    sbp: tuple[Sbp, ...] | None

    def __init__(self) -> None:
        self.is_enabled = entered[-1] is not None
        self.placement, self.sbp = entered[-1] or (None, None)


def to_global(input: Any, placement: Placement | None = None, sbp: Sbps | None = None) -> Any:
    """`Tensor.to_global` of each tensor in nested lists, tuples and dictionaries.

    Every rank gives a nest of the same form.
    """
    return map_tensors(lambda tensor: tensor.to_global(placement, sbp), input)


def to_local(input: Any, *, copy: bool = False) -> Any:
    """`Tensor.to_local` of each tensor in nested lists, tuples and dictionaries."""
    return map_tensors(lambda tensor: tensor.to_local(copy=copy), input)
