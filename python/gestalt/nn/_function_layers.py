"""The layers that hold no tensors: each is a function, with its other arguments fixed."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, ClassVar, dataclass_transform

from gestalt._tensor import Tensor
from gestalt._types import DType, Ints, Reduction, refuse
from gestalt.nn import functional as F
from gestalt.nn._module import Module


@dataclass_transform(eq_default=False)
class _Function(Module):
    """A subclass lists the function's other arguments as a dataclass lists its fields."""

    _function: ClassVar[Callable[..., Tensor]]
    _names: ClassVar[list[str]]
    _unsupported: ClassVar[tuple[str, ...]] = ()  # PyTorch's other settings, which must stay None

    def __init_subclass__(cls, function: Callable[..., Tensor] | None = None) -> None:
        if function:
            made: Any = dataclass(cls, eq=False, repr=False)
            cls._function, cls._names = function, [field.name for field in fields(made)]

    def forward(self, *tensors: Tensor) -> Tensor:
        """Calls the function on these inputs."""
        for name in self._unsupported:
            refuse(type(self).__name__, **{name: getattr(self, name, None) is not None})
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


class LogSoftmax(_Function, function=F.log_softmax):
    """Applies `functional.log_softmax`."""

    dim: int
    _: KW_ONLY
    dtype: DType | None = None


class MaxPool2d(_Function, function=F.max_pool2d):
    """Applies `functional.max_pool2d`."""

    kernel_size: Ints
    stride: Ints | None = None
    padding: Ints = 0
    dilation: Ints = 1
    return_indices: bool = False
    ceil_mode: bool = False


class AvgPool2d(_Function, function=F.avg_pool2d):
    """Applies `functional.avg_pool2d`."""

    kernel_size: Ints
    stride: Ints | None = None
    padding: Ints = 0
    ceil_mode: bool = False
    count_include_pad: bool = True
    _unsupported = ("divisor_override",)


class AdaptiveAvgPool2d(_Function, function=F.adaptive_avg_pool2d):
    """Applies `functional.adaptive_avg_pool2d`."""

    output_size: Ints


class MSELoss(_Function, function=F.mse_loss):
    """Applies `functional.mse_loss`."""

    reduction: Reduction = "mean"


class BCEWithLogitsLoss(_Function, function=F.binary_cross_entropy_with_logits):
    """Applies `functional.binary_cross_entropy_with_logits`."""

    _: KW_ONLY
    reduction: Reduction = "mean"
    _unsupported = "weight", "pos_weight"
