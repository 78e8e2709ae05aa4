"""Capturing a whole step as one CUDA graph."""

from collections.abc import Callable

from gestalt import _core
from gestalt._modes import set_routing_enabled
from gestalt._tensor import Tensor
from gestalt._types import Native
from gestalt.optim import Optimizer


class capture(Native):
    """Wraps a step that takes no arguments, and returns one tensor or None.

    On a GPU two calls are eager, the third is captured, and later ones replay that without
    running any Python. Feed it by `copy_` into tensors that outlive it. It may not read values on
    the host or copy from it. On the CPU the step simply runs, under the same rules.
    """

    def __init__(self, step: Callable[[], Tensor | None]) -> None:
        self._step = step
        self._optimizers: list[Optimizer] | None = None
        self._constants: list[object] = []
        self._address = _core.graph_create(step)

    def __call__(self) -> Tensor | None:
        if self._optimizers is None:
            return self._rehearse()
        constants = [optimizer._before_replay() for optimizer in self._optimizers]
        if any(constants) and constants != self._constants:
            _core.graph_destroy(self._address)
            self._address, self._constants = _core.graph_create(self._step), constants
        with Optimizer._in_graph():
            return _core.graph_run(self._address)

    def _rehearse(self) -> Tensor | None:
        """Outside the graph, optimisers and scalers can make their C halves."""
        Optimizer._stepped.clear()
        with set_routing_enabled(False):
            result = self._step()
        if not isinstance(result, Tensor | None):
            raise TypeError("a captured step must return one tensor, or None. Stack several")
        self._optimizers = list(Optimizer._stepped)
        return None if result is None else result.detach().clone()

    def __del__(self, destroy: Callable[[int], None] = _core.graph_destroy) -> None:
        destroy(self._address)
