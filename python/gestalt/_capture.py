"""Capturing a whole step as one CUDA graph."""

from collections.abc import Callable

from gestalt import _core
from gestalt._tensor import Tensor
from gestalt.optim import Optimizer


class capture:
    """Wraps a step that takes no arguments, and returns one tensor or None.

    On a GPU the first call is eager, the second is captured, and later ones replay that without
    running any Python. Feed it by `copy_` into tensors that outlive it. It may not read values on
    the host or copy from it. On the CPU the step simply runs, under the same rules.
    """

    _graph = 0

    def __init__(self, step: Callable[[], Tensor | None]) -> None:
        self._step = step
        self._graph = _core.graph_create(step)

    def __call__(self) -> Tensor | None:
        Optimizer._prepare_all()
        return _core.graph_run(self._graph)

    def __del__(self, destroy: Callable[[int], None] = _core.graph_destroy) -> None:
        destroy(self._graph)
