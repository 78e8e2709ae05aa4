"""The layers that slide a window over a sequence, an image or a volume."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Unpack

from gestalt._options import Options, takes_options
from gestalt._tensor import Tensor
from gestalt._types import Ints
from gestalt.nn import functional as F
from gestalt.nn._function_layers import _Function
from gestalt.nn._layers import _Weighted
from gestalt.nn._module import Module
from gestalt.nn._windows import each, margins

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "ChannelShuffle",
    "CircularPad1d",
    "CircularPad2d",
    "CircularPad3d",
    "ConstantPad1d",
    "ConstantPad2d",
    "ConstantPad3d",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "Fold",
    "LPPool1d",
    "LPPool2d",
    "LPPool3d",
    "LocalResponseNorm",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "MaxUnpool1d",
    "MaxUnpool2d",
    "MaxUnpool3d",
    "PixelShuffle",
    "PixelUnshuffle",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReflectionPad3d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ReplicationPad3d",
    "Unfold",
    "Upsample",
    "UpsamplingBilinear2d",
    "UpsamplingNearest2d",
    "ZeroPad1d",
    "ZeroPad2d",
    "ZeroPad3d",
]


class _Convolution(_Weighted):
    _dims: ClassVar[int]
    _function: ClassVar[Callable[..., Tensor]]
    in_channels: int
    out_channels: int
    groups: int

    def __init_subclass__(
        cls, dims: int = 0, function: Callable[..., Tensor] | None = None
    ) -> None:
        if function:
            cls._dims, cls._function = dims, function

    def _declare(
        self, channels: tuple[int, int], kernel_size: Ints, bias: bool, options: Options
    ) -> None:
        """`channels` are those of the weight's first two dimensions, before they are grouped."""
        if self.groups < 1 or any(count % self.groups for count in channels):
            raise ValueError(
                f"{self.groups} groups do not divide {self.in_channels} and {self.out_channels}"
            )
        self.kernel_size = each(self._dims, kernel_size)
        field = channels[1] // self.groups, *self.kernel_size
        self._create((channels[0], *field), self.out_channels, bias, options)


class _Conv(_Convolution):
    @takes_options
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints | str = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        **options: Unpack[Options],
    ) -> None:
        if padding_mode not in ("zeros", "reflect", "replicate", "circular"):
            raise ValueError(f"there is no padding_mode {padding_mode!r}")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.stride, self.dilation = each(self._dims, stride), each(self._dims, dilation)
        self.padding = padding if isinstance(padding, str) else each(self._dims, padding)
        self.padding_mode = padding_mode
        self._declare((out_channels, in_channels), kernel_size, bias, options)

    def forward(self, input: Tensor) -> Tensor:
        """From [N, in_channels, ...] to [N, out_channels, ...]."""
        padding: Ints | str = self.padding
        if self.padding_mode != "zeros":
            sides = margins(padding, self.kernel_size, self.stride, self.dilation)
            input, padding = F.pad(input, sides, self.padding_mode), 0
        return type(self)._function(
            input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups
        )


class _ConvTranspose(_Convolution):
    @takes_options
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints = 0,
        output_padding: Ints = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Ints = 1,
        padding_mode: str = "zeros",
        **options: Unpack[Options],
    ) -> None:
        if padding_mode != "zeros":
            raise ValueError(f"a transposed convolution has no padding_mode {padding_mode!r}")
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.stride, self.padding, self.output_padding, self.dilation = (
            each(self._dims, given) for given in (stride, padding, output_padding, dilation)
        )
        self.padding_mode = padding_mode
        self._declare((in_channels, out_channels), kernel_size, bias, options)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        """From [N, in_channels, ...] to [N, out_channels, ...], of `output_size` if it is given."""
        extra = self.output_padding
        if output_size is not None:
            sizes = output_size[-self._dims :], input.shape[-self._dims :], self.kernel_size
            axes = zip(*sizes, self.stride, self.padding, self.dilation, strict=True)
            extra = tuple(
                out - (n - 1) * s + 2 * p - (k - 1) * d - 1 for out, n, k, s, p, d in axes
            )
        return type(self)._function(
            input,
            self.weight,
            self.bias,
            self.stride,
            self.padding,
            extra,
            self.groups,
            self.dilation,
        )


class Conv1d(_Conv, dims=1, function=F.conv1d):
    """A 1-D convolution, with a weight [out_channels, in_channels / groups, *kernel_size]."""


class Conv2d(_Conv, dims=2, function=F.conv2d):
    """A 2-D convolution, with a weight [out_channels, in_channels / groups, *kernel_size]."""


class Conv3d(_Conv, dims=3, function=F.conv3d):
    """A 3-D convolution, with a weight [out_channels, in_channels / groups, *kernel_size]."""


class ConvTranspose1d(_ConvTranspose, dims=1, function=F.conv_transpose1d):
    """A transposed 1-D convolution, with a weight [in_channels, out_channels / groups, ...]."""


class ConvTranspose2d(_ConvTranspose, dims=2, function=F.conv_transpose2d):
    """A transposed 2-D convolution, with a weight [in_channels, out_channels / groups, ...]."""


class ConvTranspose3d(_ConvTranspose, dims=3, function=F.conv_transpose3d):
    """A transposed 3-D convolution, with a weight [in_channels, out_channels / groups, ...]."""


class _MaxPool(_Function, function=F.max_pool2d):
    kernel_size: Ints
    stride: Ints | None = None
    padding: Ints = 0
    dilation: Ints = 1
    return_indices: bool = False
    ceil_mode: bool = False


class _MaxUnpool(_Function, function=F.max_unpool2d):
    kernel_size: Ints
    stride: Ints | None = None
    padding: Ints = 0

    def forward(  # type: ignore[override]
        self, input: Tensor, indices: Tensor, output_size: Sequence[int] | None = None
    ) -> Tensor:
        """From the two results of a pool to its input's shape, or to `output_size`."""
        settings = self.kernel_size, self.stride, self.padding
        return type(self)._function(input, indices, *settings, output_size)


class _AvgPool(_Function, function=F.avg_pool2d):
    kernel_size: Ints
    stride: Ints | None = None
    padding: Ints = 0
    ceil_mode: bool = False
    count_include_pad: bool = True
    divisor_override: int | None = None


class _LPPool(_Function, function=F.lp_pool2d):
    norm_type: float
    kernel_size: Ints
    stride: Ints | None = None
    ceil_mode: bool = False


class _AdaptiveAvgPool(_Function, function=F.adaptive_avg_pool2d):
    output_size: int | Sequence[int | None]


class _AdaptiveMaxPool(_Function, function=F.adaptive_max_pool2d):
    output_size: int | Sequence[int | None]
    return_indices: bool = False


class MaxPool1d(_MaxPool, function=F.max_pool1d):
    """Applies `functional.max_pool1d`."""


class MaxPool2d(_MaxPool, function=F.max_pool2d):
    """Applies `functional.max_pool2d`."""


class MaxPool3d(_MaxPool, function=F.max_pool3d):
    """Applies `functional.max_pool3d`."""


class MaxUnpool1d(_MaxUnpool, function=F.max_unpool1d):
    """Applies `functional.max_unpool1d`."""


class MaxUnpool2d(_MaxUnpool, function=F.max_unpool2d):
    """Applies `functional.max_unpool2d`."""


class MaxUnpool3d(_MaxUnpool, function=F.max_unpool3d):
    """Applies `functional.max_unpool3d`."""


class AvgPool1d(_AvgPool, function=F.avg_pool1d):
    """Applies `functional.avg_pool1d`."""


class AvgPool2d(_AvgPool, function=F.avg_pool2d):
    """Applies `functional.avg_pool2d`."""


class AvgPool3d(_AvgPool, function=F.avg_pool3d):
    """Applies `functional.avg_pool3d`."""


class LPPool1d(_LPPool, function=F.lp_pool1d):
    """Applies `functional.lp_pool1d`."""


class LPPool2d(_LPPool, function=F.lp_pool2d):
    """Applies `functional.lp_pool2d`."""


class LPPool3d(_LPPool, function=F.lp_pool3d):
    """Applies `functional.lp_pool3d`."""


class AdaptiveAvgPool1d(_AdaptiveAvgPool, function=F.adaptive_avg_pool1d):
    """Applies `functional.adaptive_avg_pool1d`."""


class AdaptiveAvgPool2d(_AdaptiveAvgPool, function=F.adaptive_avg_pool2d):
    """Applies `functional.adaptive_avg_pool2d`."""


class AdaptiveAvgPool3d(_AdaptiveAvgPool, function=F.adaptive_avg_pool3d):
    """Applies `functional.adaptive_avg_pool3d`."""


class AdaptiveMaxPool1d(_AdaptiveMaxPool, function=F.adaptive_max_pool1d):
    """Applies `functional.adaptive_max_pool1d`."""


class AdaptiveMaxPool2d(_AdaptiveMaxPool, function=F.adaptive_max_pool2d):
    """Applies `functional.adaptive_max_pool2d`."""


class AdaptiveMaxPool3d(_AdaptiveMaxPool, function=F.adaptive_max_pool3d):
    """Applies `functional.adaptive_max_pool3d`."""


class _Pad(Module):
    _sides: ClassVar[int]
    _mode: ClassVar[str]
    value = 0.0

    def __init_subclass__(cls, dims: int = 0, mode: str = "constant") -> None:
        if dims:
            cls._sides, cls._mode = 2 * dims, mode

    def __init__(self, padding: Ints) -> None:
        self.padding: Any = (
            tuple(padding) if isinstance(padding, Sequence) else each(self._sides, padding)
        )

    def forward(self, input: Tensor) -> Tensor:
        """Pads the last dimensions, by a (before, after) pair for each, the very last one first."""
        return F.pad(input, self.padding, self._mode, self.value)


class _ConstantPad(_Pad):
    def __init__(self, padding: Ints, value: float) -> None:
        super().__init__(padding)
        self.value = value


class ZeroPad1d(_Pad, dims=1):
    """Pads the last dimension with zeros."""


class ZeroPad2d(_Pad, dims=2):
    """Pads the last two dimensions with zeros."""


class ZeroPad3d(_Pad, dims=3):
    """Pads the last three dimensions with zeros."""


class ConstantPad1d(_ConstantPad, dims=1):
    """Pads the last dimension with `value`."""


class ConstantPad2d(_ConstantPad, dims=2):
    """Pads the last two dimensions with `value`."""


class ConstantPad3d(_ConstantPad, dims=3):
    """Pads the last three dimensions with `value`."""


class ReflectionPad1d(_Pad, dims=1, mode="reflect"):
    """Pads the last dimension by reflection."""


class ReflectionPad2d(_Pad, dims=2, mode="reflect"):
    """Pads the last two dimensions by reflection."""


class ReflectionPad3d(_Pad, dims=3, mode="reflect"):
    """Pads the last three dimensions by reflection."""


class ReplicationPad1d(_Pad, dims=1, mode="replicate"):
    """Pads the last dimension with copies of the edge."""


class ReplicationPad2d(_Pad, dims=2, mode="replicate"):
    """Pads the last two dimensions with copies of the edge."""


class ReplicationPad3d(_Pad, dims=3, mode="replicate"):
    """Pads the last three dimensions with copies of the edge."""


class CircularPad1d(_Pad, dims=1, mode="circular"):
    """Pads the last dimension by wrapping round."""


class CircularPad2d(_Pad, dims=2, mode="circular"):
    """Pads the last two dimensions by wrapping round."""


class CircularPad3d(_Pad, dims=3, mode="circular"):
    """Pads the last three dimensions by wrapping round."""


class Upsample(_Function, function=F.interpolate):
    """Applies `functional.interpolate`."""

    size: Ints | None = None
    scale_factor: float | Sequence[float] | None = None
    mode: str = "nearest"
    align_corners: bool | None = None
    recompute_scale_factor: bool | None = None


class UpsamplingNearest2d(_Function, function=F.upsample_nearest):
    """Applies `functional.upsample_nearest`."""

    size: Ints | None = None
    scale_factor: float | Sequence[float] | None = None


class UpsamplingBilinear2d(_Function, function=F.upsample_bilinear):
    """Applies `functional.upsample_bilinear`."""

    size: Ints | None = None
    scale_factor: float | Sequence[float] | None = None


class Unfold(_Function, function=F.unfold):
    """Applies `functional.unfold`."""

    kernel_size: Ints
    dilation: Ints = 1
    padding: Ints = 0
    stride: Ints = 1


class Fold(_Function, function=F.fold):
    """Applies `functional.fold`."""

    output_size: Ints
    kernel_size: Ints
    dilation: Ints = 1
    padding: Ints = 0
    stride: Ints = 1


class PixelShuffle(_Function, function=F.pixel_shuffle):
    """Applies `functional.pixel_shuffle`."""

    upscale_factor: int


class PixelUnshuffle(_Function, function=F.pixel_unshuffle):
    """Applies `functional.pixel_unshuffle`."""

    downscale_factor: int


class ChannelShuffle(_Function, function=F.channel_shuffle):
    """Applies `functional.channel_shuffle`."""

    groups: int


class LocalResponseNorm(_Function, function=F.local_response_norm):
    """Applies `functional.local_response_norm`."""

    size: int
    alpha: float = 1e-4
    beta: float = 0.75
    k: float = 1.0
