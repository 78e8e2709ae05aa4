"""The layers, with the initial values that OneFlow and PyTorch give them."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Unpack

from gestalt._creation import Options, ones, randn, zeros
from gestalt._tensor import Tensor
from gestalt._types import Ints, Reduction, ints, refuse
from gestalt.nn import functional as F
from gestalt.nn._module import Module, Parameter


def _uniform(shape: Sequence[int], fan_in: int, options: Options) -> Parameter:
    bound = 1 / math.sqrt(fan_in or 1)
    return Parameter(zeros(shape, **options).uniform_(-bound, bound))


class Linear(Module):
    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, **options: Unpack[Options]
    ) -> None:
        self.in_features, self.out_features = in_features, out_features
        self.weight = _uniform((out_features, in_features), in_features, options)
        self.bias = _uniform((out_features,), in_features, options) if bias else None

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)


class Embedding(Module):
    def __init__(self, num_embeddings: int, embedding_dim: int, **options: Unpack[Options]) -> None:
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.weight = Parameter(randn(num_embeddings, embedding_dim, **options))

    def forward(self, input: Tensor) -> Tensor:
        return F.embedding(input, self.weight)


class Conv2d(Module):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        **options: Unpack[Options],
    ) -> None:
        refuse("Conv2d", padding_mode=padding_mode != "zeros")
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(f"{groups} groups do not divide {in_channels} and {out_channels}")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride, self.padding, self.dilation = map(
            F._pair, (kernel_size, stride, padding, dilation)
        )
        field = in_channels // groups, *self.kernel_size
        self.weight = _uniform((out_channels, *field), math.prod(field), options)
        self.bias = _uniform((out_channels,), math.prod(field), options) if bias else None

    def forward(self, input: Tensor) -> Tensor:
        return F.conv2d(
            input, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
        )


class RMSNorm(Module):
    def __init__(
        self,
        normalized_shape: Ints,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        **options: Unpack[Options],
    ) -> None:
        self.normalized_shape, self.eps = tuple(ints([normalized_shape])), eps
        self.weight = Parameter(ones(normalized_shape, **options)) if elementwise_affine else None

    def forward(self, input: Tensor) -> Tensor:
        return F.rms_norm(input, self.normalized_shape, self.weight, self.eps)


class LayerNorm(Module):
    def __init__(
        self,
        normalized_shape: Ints,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        **options: Unpack[Options],
    ) -> None:
        self.normalized_shape, self.eps = tuple(ints([normalized_shape])), eps
        self.weight = Parameter(ones(normalized_shape, **options)) if elementwise_affine else None
        has_bias = elementwise_affine and bias
        self.bias = Parameter(zeros(normalized_shape, **options)) if has_bias else None

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class _BatchNorm(Module):
    _dimensions: ClassVar[tuple[int, ...]]
    running_mean: Tensor | None
    running_var: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        **options: Unpack[Options],
    ) -> None:
        refuse("BatchNorm", momentum=momentum is None)
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.weight = Parameter(ones(num_features, **options)) if affine else None
        self.bias = Parameter(zeros(num_features, **options)) if affine else None
        for name, make in ("running_mean", zeros), ("running_var", ones):
            self.register_buffer(
                name, make(num_features, **options) if track_running_stats else None
            )

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in self._dimensions:
            allowed = " or ".join(map(str, self._dimensions))
            raise ValueError(f"{type(self).__name__} takes {allowed} dimensions, not {input.shape}")
        tensors = self.running_mean, self.running_var, self.weight, self.bias
        return F.batch_norm(input, *tensors, self.training, self.momentum, self.eps)


class BatchNorm1d(_BatchNorm):
    _dimensions = 2, 3


class BatchNorm2d(_BatchNorm):
    _dimensions = (4,)


class Dropout(Module):
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p, self.inplace = p, inplace

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout(input, self.p, self.training, self.inplace)


class Flatten(Module):
    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Tensor) -> Tensor:
        return input.flatten(self.start_dim, self.end_dim)


class Identity(Module):
    def __init__(self, *ignored: Any, **also_ignored: Any) -> None:
        pass

    def forward(self, input: Tensor) -> Tensor:
        return input


class CrossEntropyLoss(Module):
    weight: Tensor | None

    def __init__(
        self,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: Reduction = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        self.register_buffer("weight", weight)
        self.ignore_index, self.label_smoothing = ignore_index, label_smoothing
        self.reduction: Reduction = reduction

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return F.cross_entropy(
            input, target, self.weight, self.ignore_index, self.reduction, self.label_smoothing
        )


class _Function(Module):
    """A layer that is made with those of a function's arguments that follow its tensors."""

    _function: ClassVar[Callable[..., Tensor]]
    _tensors: ClassVar[int]

    def __init_subclass__(
        cls, function: Callable[..., Tensor] | None = None, tensors: int = 1
    ) -> None:
        if function:
            cls._function, cls._tensors = function, tensors

    def __init__(self, *arguments: Any, **options: Any) -> None:
        signature = inspect.signature(type(self)._function)
        bound = signature.bind(*[None] * self._tensors, *arguments, **options)
        bound.apply_defaults()
        self._names = list(bound.arguments)[self._tensors :]
        vars(self).update({name: bound.arguments[name] for name in self._names})

    def forward(self, *tensors: Tensor) -> Tensor:
        return type(self)._function(*tensors, **{name: vars(self)[name] for name in self._names})


class ReLU(_Function, function=F.relu): ...


class SiLU(_Function, function=F.silu): ...


class GELU(_Function, function=F.gelu): ...


class Sigmoid(_Function, function=F.sigmoid): ...


class Tanh(_Function, function=F.tanh): ...


class Softmax(_Function, function=F.softmax): ...


class LogSoftmax(_Function, function=F.log_softmax): ...


class MaxPool2d(_Function, function=F.max_pool2d): ...


class AvgPool2d(_Function, function=F.avg_pool2d): ...


class AdaptiveAvgPool2d(_Function, function=F.adaptive_avg_pool2d): ...


class MSELoss(_Function, function=F.mse_loss, tensors=2): ...


class BCEWithLogitsLoss(_Function, function=F.binary_cross_entropy_with_logits, tensors=2): ...
