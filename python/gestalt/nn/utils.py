"""Gradient clipping."""

from collections.abc import Iterable

from gestalt import _core
from gestalt._tensor import Tensor
from gestalt._types import refuse


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    *,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Gives the norm before clipping, which counts each element once on any layout."""
    refuse("clip_grad_norm_", norm_type=norm_type != 2)
    listed = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    norm = _core.clip_grad_norm(listed, max_norm)
    if error_if_nonfinite and not norm.isfinite():
        raise _core.Error("clip_grad_norm_: the norm of the gradients is not finite")
    return norm
