"""Gradient clipping, and all the parameters as one vector."""

from collections.abc import Iterable

from gestalt import _core
from gestalt._tensor import Tensor, unwrapped
from gestalt._types import refuse


def _listed(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    given = unwrapped(parameters)
    return [given] if isinstance(given, Tensor) else [*map(unwrapped, given)]


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    *,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Gives the norm before clipping, which counts each element once on any layout."""
    refuse("clip_grad_norm_", norm_type=norm_type != 2)
    norm = _core.clip_grad_norm(_listed(parameters), max_norm)
    if error_if_nonfinite and not norm.isfinite():
        raise _core.Error("clip_grad_norm_: the norm of the gradients is not finite")
    return norm


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Limits every element of the gradients to [-clip_value, clip_value]."""
    for parameter in _listed(parameters):
        if (gradient := parameter.grad) is not None:
            gradient.clamp_(-clip_value, clip_value)


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The elements of all the parameters, one after another."""
    return _core.concat([parameter.reshape(-1) for parameter in parameters], 0)


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Overwrites the parameters with the values of a vector from `parameters_to_vector`."""
    listed = list(parameters)
    pieces = vec.detach().split([parameter.numel() for parameter in listed])
    for parameter, piece in zip(listed, pieces, strict=True):
        parameter.data.copy_(piece.reshape(parameter.shape))
