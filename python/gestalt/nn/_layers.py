"""The layers, with the initial values that OneFlow and PyTorch give them."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Unpack

from gestalt._creation import ones, randn, zeros
from gestalt._options import Options, takes_options
from gestalt._tensor import Tensor
from gestalt._types import Ints, Reduction, ints, refuse
from gestalt.nn import functional as F
from gestalt.nn._module import Module, Parameter


def _uniform(shape: Sequence[int], fan_in: int, options: Options) -> Parameter:
    bound = 1 / math.sqrt(fan_in or 1)
    return Parameter(zeros(shape, **options).uniform_(-bound, bound))


class Linear(Module):
    """A linear layer, with a weight [out_features, in_features] and an optional bias."""

    @takes_options
    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, **options: Unpack[Options]
    ) -> None:
        self.in_features, self.out_features = in_features, out_features
        self.weight = _uniform((out_features, in_features), in_features, options)
        self.bias = _uniform((out_features,), in_features, options) if bias else None

    def forward(self, input: Tensor) -> Tensor:
        """From [..., in_features] to [..., out_features]."""
        return F.linear(input, self.weight, self.bias)


class Embedding(Module):
    """A table with a row of `embedding_dim` values for each of `num_embeddings` ids."""

    # PyTorch's other settings, which are refused if a program assigns them.
    padding_idx = max_norm = None
    scale_grad_by_freq = sparse = False

    @takes_options
    def __init__(self, num_embeddings: int, embedding_dim: int, **options: Unpack[Options]) -> None:
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.weight = Parameter(randn(num_embeddings, embedding_dim, **options))

    def forward(self, input: Tensor) -> Tensor:
        """From ids [...] to [..., embedding_dim]."""
        refuse(
            "Embedding",
            padding_idx=self.padding_idx is not None,
            max_norm=self.max_norm is not None,
            scale_grad_by_freq=self.scale_grad_by_freq,
            sparse=self.sparse,
        )
        return F.embedding(input, self.weight)


class Conv2d(Module):
    """A 2-D convolution, with a weight [out_channels, in_channels / groups, *kernel_size]."""

    @takes_options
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
        self.padding_mode = padding_mode
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride, self.padding, self.dilation = map(
            F._pair, (kernel_size, stride, padding, dilation)
        )
        field = in_channels // groups, *self.kernel_size
        self.weight = _uniform((out_channels, *field), math.prod(field), options)
        self.bias = _uniform((out_channels,), math.prod(field), options) if bias else None

    def forward(self, input: Tensor) -> Tensor:
        """From [N, in_channels, H, W] to [N, out_channels, H', W']."""
        refuse("Conv2d", padding_mode=self.padding_mode != "zeros")
        return F.conv2d(
            input, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
        )


class RMSNorm(Module):
    """Divides by the root mean square over the last dimensions, and applies a weight."""

    @takes_options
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
        """The shape of `input` ends in `normalized_shape`."""
        return F.rms_norm(input, self.normalized_shape, self.weight, self.eps)


class LayerNorm(Module):
    """Gives the last dimensions mean 0 and variance 1, and applies a weight and a bias."""

    @takes_options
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
        """The shape of `input` ends in `normalized_shape`."""
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class _BatchNorm(Module):
    _dimensions: ClassVar[tuple[int, ...]]
    running_mean: Tensor | None
    running_var: Tensor | None

    @takes_options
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
        self.affine, self.track_running_stats = affine, track_running_stats
        self.weight = Parameter(ones(num_features, **options)) if affine else None
        self.bias = Parameter(zeros(num_features, **options)) if affine else None
        for name, make in ("running_mean", zeros), ("running_var", ones):
            self.register_buffer(
                name, make(num_features, **options) if track_running_stats else None
            )

    def forward(self, input: Tensor) -> Tensor:
        """In training, it uses the whole batch's statistics, and updates the running ones."""
        if input.ndim not in self._dimensions:
            allowed = " or ".join(map(str, self._dimensions))
            raise ValueError(f"{type(self).__name__} takes {allowed} dimensions, not {input.shape}")
        keeps_running = self.track_running_stats or not self.training
        running = (self.running_mean, self.running_var) if keeps_running else (None, None)
        return F.batch_norm(
            input, *running, self.weight, self.bias, self.training, self.momentum, self.eps
        )


class BatchNorm1d(_BatchNorm):
    """Batch norm of [N, C] or [N, C, L]."""

    _dimensions = 2, 3


class BatchNorm2d(_BatchNorm):
    """Batch norm of [N, C, H, W]."""

    _dimensions = (4,)


class Dropout(Module):
    """Zeros each element with probability `p` in training, and scales the rest up to match."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p, self.inplace = p, inplace

    def forward(self, input: Tensor) -> Tensor:
        """Outside training, it gives `input` itself."""
        return F.dropout(input, self.p, self.training, self.inplace)


class Flatten(Module):
    """Merges the dimensions from `start_dim` to `end_dim` into one."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Tensor) -> Tensor:
        """Gives a view of `input`."""
        return input.flatten(self.start_dim, self.end_dim)


class Identity(Module):
    """A layer that does nothing, whatever it is made with."""

    def __init__(self, *ignored: Any, **also_ignored: Any) -> None:
        pass

    def forward(self, input: Tensor) -> Tensor:
        """Gives `input` itself."""
        return input


class CrossEntropyLoss(Module):
    """Applies `functional.cross_entropy`."""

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
        """From logits [N, C, ...] and the numbers of their classes [N, ...] to the loss."""
        return F.cross_entropy(
            input, target, self.weight, self.ignore_index, self.reduction, self.label_smoothing
        )
