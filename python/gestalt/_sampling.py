"""Random samples that take their shape and layout from a tensor."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gestalt import _core
from gestalt._writing import as_source, like

if TYPE_CHECKING:
    from gestalt._tensor import Operand, Tensor

__all__ = [
    "bernoulli",
]


def bernoulli(input: Tensor, p: Operand | None = None) -> Tensor:
    """1 with each probability in `input`, or with `p` if that is given, and otherwise 0."""
    if p is None:
        return _core.bernoulli(input)
    if not isinstance(p, _core.TensorBase) and not 0 <= p <= 1:
        raise ValueError(f"a probability must be from 0 to 1, not {p}")
    zeros = like(input, _core.full, 0).float()
    chances = zeros + (
        as_source(input, p).expand(input.shape) if isinstance(p, _core.TensorBase) else p
    )
    return _core.bernoulli(chances).to(input.dtype)


def bernoulli_(input: Tensor, p: Operand = 0.5) -> Tensor:
    """Sets each element to 1 with probability `p`, and otherwise to 0, and gives `input`."""
    return input.copy_(bernoulli(input, p))


def exponential_(input: Tensor, lambd: float = 1.0) -> Tensor:
    """Fills `input` from the exponential distribution of rate `lambd`, and gives it."""
    return input.copy_(like(input, _core.exponential, lambd))


def geometric_(input: Tensor, p: float) -> Tensor:
    """Fills `input` with numbers of trials up to a success of probability `p`, and gives it."""
    return input.copy_(like(input, _core.geometric, p))


def cauchy_(input: Tensor, median: float = 0.0, sigma: float = 1.0) -> Tensor:
    """Fills `input` from the Cauchy distribution, and gives it."""
    return input.copy_(like(input, _core.cauchy, median, sigma))


def log_normal_(input: Tensor, mean: float = 1.0, std: float = 2.0) -> Tensor:
    """Fills `input` with values whose logarithms are normal, and gives it."""
    return input.copy_(like(input, _core.randn).mul(std).add(mean).exp())


def random_(input: Tensor, low: int, to: int | None = None) -> Tensor:
    """Fills `input` with whole numbers in [low, to), and gives it. `random_(to)` starts from 0."""
    bounds = (0, low) if to is None else (low, to)
    return input.copy_(like(input, lambda *rest: _core.randint(*bounds, *rest)))


class Methods:
    """Those of the functions that a tensor has as methods."""

    bernoulli = bernoulli
    bernoulli_ = bernoulli_
    exponential_ = exponential_
    geometric_ = geometric_
    cauchy_ = cauchy_
    log_normal_ = log_normal_
    random_ = random_
