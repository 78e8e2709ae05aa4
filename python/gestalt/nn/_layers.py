"""The layers, with the initial values that OneFlow and PyTorch give them."""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self, Unpack

from gestalt._creation import ones, zeros
from gestalt._modes import no_grad
from gestalt._options import Options, takes_options
from gestalt._tensor import Tensor
from gestalt._types import Ints, Reduction, ints, refuse
from gestalt.nn import functional as F, init
from gestalt.nn._module import Module, Parameter


class _Weighted(Module):
    """A layer whose weight and bias start uniform, within one over the root of its fan-in."""

    def _create(self, shape: Sequence[int], outputs: int, bias: bool, options: Options) -> None:
        self.weight = Parameter(zeros(shape, **options))
        self.bias = Parameter(zeros(outputs, **options)) if bias else None
        self.reset_parameters()

    def _fan_in(self) -> int:
        return math.prod(self.weight.shape[1:])

    def reset_parameters(self) -> None:
        """Draws the weight and the bias anew."""
        bound = 1 / math.sqrt(self._fan_in() or 1)
        for parameter in self.weight, self.bias:
            if parameter is not None:
                init.uniform_(parameter, -bound, bound)


class _Norm(Module):
    def reset_parameters(self) -> None:
        """Sets the weight to ones and the bias to zeros."""
        self._fill(weight=1, bias=0)

    def _fill(self, **values: float) -> None:
        for name, value in values.items():
            if (tensor := getattr(self, name, None)) is not None:
                init.constant_(tensor, value)


class Linear(_Weighted):
    """A linear layer, with a weight [out_features, in_features] and an optional bias."""

    @takes_options
    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, **options: Unpack[Options]
    ) -> None:
        self.in_features, self.out_features = in_features, out_features
        self._create((out_features, in_features), out_features, bias, options)

    def forward(self, input: Tensor) -> Tensor:
        """From [..., in_features] to [..., out_features]."""
        return F.linear(input, self.weight, self.bias)


class Embedding(Module):
    """A table with a row of `embedding_dim` values for each of `num_embeddings` ids."""

    @takes_options
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        **options: Unpack[Options],
    ) -> None:
        refuse("Embedding", sparse=sparse)
        shape = num_embeddings, embedding_dim
        if _weight is not None and _weight.shape != shape:
            raise ValueError(f"the weight must be {list(shape)}, not {list(_weight.shape)}")
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = None if padding_idx is None else range(num_embeddings)[padding_idx]
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.sparse = scale_grad_by_freq, sparse
        values = zeros(shape, **options) if _weight is None else _weight
        self.weight = Parameter(values, not _freeze)
        if _weight is None:
            self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws normal values for every row but that of `padding_idx`, which is zero."""
        init.normal_(self.weight)
        if self.padding_idx is not None:
            with no_grad():
                self.weight[self.padding_idx] = 0

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
    ) -> Self:
        """A table with a copy of these rows, in their dtype and layout."""
        if embeddings.ndim != 2:
            raise ValueError(f"the embeddings need 2 dimensions, not {embeddings.shape}")
        settings = padding_idx, max_norm, norm_type, scale_grad_by_freq
        rows, width = embeddings.shape
        return cls(rows, width, *settings, _weight=embeddings, _freeze=freeze)

    def forward(self, input: Tensor) -> Tensor:
        """From ids [...] to [..., embedding_dim]."""
        settings = self.padding_idx, self.max_norm, self.norm_type, self.scale_grad_by_freq
        return F.embedding(input, self.weight, *settings, self.sparse)


class EmbeddingBag(Module):
    """A table like that of `Embedding`, which gives the sum, mean or maximum of bags of rows."""

    @takes_options
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        **options: Unpack[Options],
    ) -> None:
        refuse("EmbeddingBag", sparse=sparse)
        table = Embedding(num_embeddings, embedding_dim, padding_idx, _weight=_weight, **options)
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.max_norm, self.norm_type = max_norm, norm_type
        self.scale_grad_by_freq, self.mode, self.sparse = scale_grad_by_freq, mode, sparse
        self.include_last_offset, self.padding_idx = include_last_offset, table.padding_idx
        self.weight = table.weight

    reset_parameters = Embedding.reset_parameters

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> Self:
        """A table with a copy of these rows, in their dtype and layout."""
        if embeddings.ndim != 2:
            raise ValueError(f"the embeddings need 2 dimensions, not {embeddings.shape}")
        rows, width = embeddings.shape
        settings = max_norm, norm_type, scale_grad_by_freq, mode, sparse
        made = cls(rows, width, *settings, embeddings, include_last_offset, padding_idx)
        return made.requires_grad_(not freeze)

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        """From ids [B, N], or ids [N] and `offsets` [B], to [B, embedding_dim]."""
        settings = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.mode, self.sparse
        last, padding = self.include_last_offset, self.padding_idx
        return F.embedding_bag(
            input, self.weight, offsets, *settings, per_sample_weights, last, padding
        )


class RMSNorm(_Norm):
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
        self.elementwise_affine = elementwise_affine
        self.weight = Parameter(ones(normalized_shape, **options)) if elementwise_affine else None
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        """The shape of `input` ends in `normalized_shape`."""
        return F.rms_norm(input, self.normalized_shape, self.weight, self.eps)


class LayerNorm(_Norm):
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
        self.elementwise_affine = elementwise_affine
        self.weight = Parameter(ones(normalized_shape, **options)) if elementwise_affine else None
        has_bias = elementwise_affine and bias
        self.bias = Parameter(zeros(normalized_shape, **options)) if has_bias else None
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        """The shape of `input` ends in `normalized_shape`."""
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class _BatchNorm(_Norm):
    _dimensions: ClassVar[tuple[int, ...]]
    _ignored_keys = ("num_batches_tracked",)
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
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Sets the running mean to zeros and the running variance to ones."""
        self._fill(running_mean=0, running_var=1)

    def reset_parameters(self) -> None:
        """Puts the parameters and the running statistics back as they started."""
        self.reset_running_stats()
        super().reset_parameters()

    def _check(self, input: Tensor) -> None:
        if input.ndim not in self._dimensions:
            allowed = " or ".join(map(str, self._dimensions))
            raise ValueError(f"{type(self).__name__} takes {allowed} dimensions, not {input.shape}")

    def forward(self, input: Tensor) -> Tensor:
        """In training, it uses the whole batch's statistics, and updates the running ones."""
        self._check(input)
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


class BatchNorm3d(_BatchNorm):
    """Batch norm of [N, C, D, H, W]."""

    _dimensions = (5,)


class _InstanceNorm(_BatchNorm):
    @takes_options
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, **options)

    def forward(self, input: Tensor) -> Tensor:
        """It uses each image's statistics, unless it tracks running ones and is not training."""
        self._check(input)
        if input.ndim == self._dimensions[0]:
            return self.forward(input.unsqueeze(0)).squeeze(0)
        own = self.training or not self.track_running_stats
        running = self.running_mean, self.running_var
        return F.instance_norm(
            input, *running, self.weight, self.bias, own, self.momentum, self.eps
        )


class InstanceNorm1d(_InstanceNorm):
    """Instance norm of [N, C, L] or [C, L]."""

    _dimensions = 2, 3


class InstanceNorm2d(_InstanceNorm):
    """Instance norm of [N, C, H, W] or [C, H, W]."""

    _dimensions = 3, 4


class InstanceNorm3d(_InstanceNorm):
    """Instance norm of [N, C, D, H, W] or [C, D, H, W]."""

    _dimensions = 4, 5


class GroupNorm(_Norm):
    """Gives each group of an image's channels mean 0 and variance 1, then a weight and a bias."""

    @takes_options
    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        **options: Unpack[Options],
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"{num_groups} groups do not divide {num_channels} channels")
        self.num_groups, self.num_channels = num_groups, num_channels
        self.eps, self.affine = eps, affine
        self.weight = Parameter(ones(num_channels, **options)) if affine else None
        self.bias = Parameter(zeros(num_channels, **options)) if affine else None
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        """`input` is [N, num_channels, ...]."""
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class _Dropout(Module):
    _function: ClassVar[Callable[..., Tensor]]

    def __init_subclass__(cls, function: Callable[..., Tensor] | None = None) -> None:
        if function:
            cls._function = function

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p, self.inplace = p, inplace

    def forward(self, input: Tensor) -> Tensor:
        """Outside training, it gives `input` itself."""
        return type(self)._function(input, self.p, self.training, self.inplace)


class Dropout(_Dropout, function=F.dropout):
    """Zeros each element with probability `p` in training, and scales the rest up to match."""


class Dropout1d(_Dropout, function=F.dropout1d):
    """Applies `functional.dropout1d` in training."""


class Dropout2d(_Dropout, function=F.dropout2d):
    """Applies `functional.dropout2d` in training."""


class Dropout3d(_Dropout, function=F.dropout3d):
    """Applies `functional.dropout3d` in training."""


class AlphaDropout(_Dropout, function=F.alpha_dropout):
    """Applies `functional.alpha_dropout` in training."""


class FeatureAlphaDropout(_Dropout, function=F.feature_alpha_dropout):
    """Applies `functional.feature_alpha_dropout` in training."""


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
