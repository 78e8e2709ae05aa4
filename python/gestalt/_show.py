"""Seeing which rank holds what."""

import pathlib
import sys
from collections.abc import Mapping

from gestalt import _core, env
from gestalt._files import Path
from gestalt._tensor import Tensor, as_stored
from gestalt.nn import Module

_TEXT, _SVG = range(2)


def show_layout(tensor: Tensor, svg: Path | None = None) -> None:
    """Draws which rank holds which part of a tensor: as text, or in a notebook as a picture.

    With `svg`, the picture is written to that file instead. Only rank 0 draws, and nothing is sent.
    """
    text, picture = (_core.draw_layout(as_stored(tensor), form) for form in (_TEXT, _SVG))
    if env.get_rank() != 0:
        return
    ipython = sys.modules.get("IPython")
    if svg is not None:
        pathlib.Path(svg).write_text(picture)
    elif ipython and hasattr(ipython.get_ipython(), "kernel"):
        ipython.display.display({"text/plain": text, "image/svg+xml": picture}, raw=True)
    else:
        print(text, flush=True)


def show_plan(model: Module | Mapping[str, Tensor]) -> None:
    """On rank 0, prints each parameter and buffer with its layout and its bytes on a rank.

    A tied weight is listed once. Nothing is sent.
    """
    tensors = model if isinstance(model, Mapping) else model._named_tensors()
    first_names = {id(t): name for name, t in reversed(list(tensors.items()))}
    text = _core.describe_plan(
        [(name, as_stored(t)) for name, t in tensors.items() if first_names[id(t)] == name]
    )
    if env.get_rank() == 0:
        print(text, flush=True)
