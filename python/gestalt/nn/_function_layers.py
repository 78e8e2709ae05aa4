"""The layers that hold no tensors: each is a function, with its other arguments fixed."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, ClassVar, dataclass_transform

from gestalt._tensor import Tensor
from gestalt._types import DType, Reduction
from gestalt.nn import functional as F
from gestalt.nn._module import Module


@dataclass_transform(eq_default=False)
class _Function(Module):
    """A subclass lists the function's other arguments as a dataclass lists its fields."""

    _function: ClassVar[Callable[..., Tensor]]
    _names: ClassVar[list[str]]

    def __init_subclass__(cls, function: Callable[..., Tensor] | None = None) -> None:
        if function:
            made: Any = dataclass(cls, eq=False, repr=False)
            cls._function, cls._names = function, [field.name for field in fields(made)]

    def forward(self, *tensors: Tensor) -> Tensor:
        """Calls the function on these inputs."""
        return type(self)._function(*tensors, **{name: getattr(self, name) for name in self._names})


class ReLU(_Function, function=F.relu):
    """Applies `functional.relu`."""

    inplace: bool = False


class SiLU(_Function, function=F.silu):
    """Applies `functional.silu`."""

    inplace: bool = False


class GELU(_Function, function=F.gelu):
    """Applies `functional.gelu`."""

    approximate: str = "none"


class Sigmoid(_Function, function=F.sigmoid):
    """Applies `functional.sigmoid`."""


class Tanh(_Function, function=F.tanh):
    """Applies `functional.tanh`."""


class Softmax(_Function, function=F.softmax):
    """Applies `functional.softmax`."""

    dim: int
    _: KW_ONLY
    dtype: DType | None = None


class Softmax2d(Module):
    """A softmax over the channels of [N, C, H, W] or [C, H, W]."""

    def __init__(self) -> None:
        pass

    def forward(self, input: Tensor) -> Tensor:
        """Each pixel's channels add up to 1."""
        if input.ndim not in (3, 4):
            raise ValueError(f"Softmax2d takes 3 or 4 dimensions, not {input.shape}")
        return input.softmax(-3)


class LogSoftmax(_Function, function=F.log_softmax):
    """Applies `functional.log_softmax`."""

    dim: int
    _: KW_ONLY
    dtype: DType | None = None


class Unflatten(_Function, function=Tensor.unflatten):
    """Divides a dimension into several."""

    dim: int
    unflattened_size: Sequence[int]

    def forward(self, input: Tensor) -> Tensor:  # type: ignore[override]
        """Gives a view of `input`."""
        return input.unflatten(self.dim, self.unflattened_size)


class MSELoss(_Function, function=F.mse_loss):
    """Applies `functional.mse_loss`."""

    reduction: Reduction = "mean"
