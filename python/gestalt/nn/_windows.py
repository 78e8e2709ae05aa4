"""The functions of `functional` that slide a window over a sequence, an image or a volume."""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar

from gestalt import _core
from gestalt._tensor import Tensor
from gestalt._types import Ints
from gestalt._writing import broadcast_beside

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "channel_shuffle",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "fold",
    "interpolate",
    "lp_pool1d",
    "lp_pool2d",
    "lp_pool3d",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
    "pad",
    "unfold",
    "upsample_bilinear",
    "upsample_nearest",
]

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_EDGES = "reflect", "replicate", "circular"


def _over(
    dims: int, general: Callable[Concatenate[int, Arguments], Result]
) -> Callable[Arguments, Result]:
    """The public form of a function whose first argument is the window's number of dimensions."""
    name, whole = f"{general.__name__[1:]}{dims}d", inspect.signature(general)
    signature = whole.replace(parameters=list(whole.parameters.values())[1:])

    @functools.wraps(general)
    def function(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        for keyword in keywords.keys() - signature.parameters.keys():
            raise TypeError(f"{name}() got an unexpected keyword argument {keyword!r}")
        return general(dims, *arguments, **keywords)

    function.__name__ = function.__qualname__ = name
    vars(function)["__signature__"] = signature
    return function


def each(dims: int, given: Any) -> tuple[Any, ...]:
    """A size for each dimension, from one for all."""
    sizes = tuple(given) if isinstance(given, Sequence) else (given,)
    if len(sizes) not in (1, dims) or isinstance(given, str):
        raise ValueError(f"a size is one number or {dims}, not {given!r}")
    return sizes * (dims // len(sizes))


def _steps(dims: int, given: Ints) -> tuple[int, ...]:
    if min(steps := each(dims, given)) < 1:
        raise ValueError(f"a stride or a dilation must be at least 1, not {given}")
    return steps


def _batched(dims: int, input: Tensor, apply: Callable[[Tensor], Any]) -> Any:
    """The batch dimension is optional."""
    if input.ndim == dims + 2:
        return apply(input)
    if input.ndim != dims + 1:
        raise ValueError(f"it takes {dims + 1} or {dims + 2} dimensions, not {input.shape}")
    made = apply(input.unsqueeze(0))
    return tuple(t.squeeze(0) for t in made) if isinstance(made, tuple) else made.squeeze(0)


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = 0.0
) -> Tensor:
    """Adds elements around `input`. `pad` has a (before, after) pair for each last dimension.

    The pair of the very last dimension comes first. The elements are `value`, or in the modes
    "reflect", "replicate" and "circular" those of `input` itself.
    """
    if mode != "constant" and (mode not in _EDGES or value):
        raise ValueError(f"the mode is constant, or with no value one of {_EDGES}, not {mode!r}")
    given = input
    for back, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True), 1):
        if not before and not after and input.ndim >= back:
            continue
        if mode == "constant":
            input = _core.pad(input, -back, before, after, value or 0)
        else:
            input = _core.extend(input, -back, before, after, _EDGES.index(mode))
    return input.clone() if input is given else input


def margins(padding: Ints | str, window: Sequence[int], stride: Ints, dilation: Ints) -> list[int]:
    """A convolution's padding, as `pad` takes it."""
    dims = len(window)
    if padding == "same" and max(each(dims, stride)) == 1:
        totals = [(n - 1) * step for n, step in zip(window, each(dims, dilation), strict=True)]
    elif isinstance(padding, str) and padding != "valid":
        raise ValueError(
            f'the padding is sizes, "valid", or with no stride "same", not {padding!r}'
        )
    else:
        totals = [2 * side for side in each(dims, 0 if padding == "valid" else padding)]
    return [side for total in reversed(totals) for side in (total // 2, total - total // 2)]


def _conv(
    dims: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """Convolves `input` [N, C, ...] with `weight` [K, C / groups, ...].

    The padding may also be "valid", for none, or "same", to keep the sizes.
    """
    if groups < 1:
        raise ValueError(f"there must be at least 1 group, not {groups}")
    if isinstance(padding, str):
        sides = margins(padding, weight.shape[2:], stride, dilation)
        padding = sides[-2::-2]
        if sides[::2] != sides[1::2]:
            input = pad(input, [side - sides[i // 2 * 2] for i, side in enumerate(sides)])
    options: dict[str, Any] = {
        "stride": _steps(dims, stride),
        "padding": each(dims, padding),
        "dilation": _steps(dims, dilation),
        "groups": groups,
    }
    apply = _core.conv2d if dims == 2 else _core.convolution
    result: Tensor = _batched(dims, input, lambda x: apply(x, weight, bias, **options))
    return result


def _conv_transpose(
    dims: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Tensor:
    """The transposed convolution of `input` [N, C, ...] with `weight` [C, K / groups, ...]."""
    if groups < 1:
        raise ValueError(f"there must be at least 1 group, not {groups}")
    result: Tensor = _batched(
        dims,
        input,
        lambda x: _core.convolution(
            x,
            weight,
            bias,
            stride=stride,
            padding=padding,
            dilation=dilation,
            output_padding=output_padding,
            groups=groups,
            transposed=True,
        ),
    )
    return result


def _pooling(
    dims: int, kernel_size: Ints, stride: Ints | None, padding: Ints, ceil_mode: bool
) -> dict[str, Any]:
    steps = kernel_size if stride is None or isinstance(stride, Sequence) and not stride else stride
    return {"stride": _steps(dims, steps), "padding": each(dims, padding), "ceil_mode": ceil_mode}


def _max_pool(
    dims: int,
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    return_indices: bool = False,
    ceil_mode: bool = False,
) -> Any:
    """The largest value in each window of [N, C, ...].

    With `return_indices`, it also gives their row-major positions within their channel.
    """
    window = each(dims, kernel_size)
    options = _pooling(dims, kernel_size, stride, padding, ceil_mode)
    options["dilation"] = _steps(dims, dilation)
    if dims == 2 and not return_indices:
        return _batched(dims, input, lambda x: _core.max_pool2d(x, *window, **options))
    found = _batched(dims, input, lambda x: _core.max_pool(x, window, **options))
    return found if return_indices else found[0]


def _avg_pool(
    dims: int,
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window of [N, C, ...], or its sum over `divisor_override`."""
    if divisor_override == 0:
        raise ValueError("the divisor cannot be 0")
    window = each(dims, kernel_size)
    options = _pooling(dims, kernel_size, stride, padding, ceil_mode)
    options["exclude_padding"] = not count_include_pad

    def apply(x: Tensor) -> Tensor:
        if dims == 2 and divisor_override is None:
            return _core.avg_pool2d(x, *window, **options)
        return _core.avg_pool(x, window, divisor=divisor_override, **options)

    result: Tensor = _batched(dims, input, apply)
    return result


def _lp_pool(
    dims: int,
    input: Tensor,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """The sum of each window's elements to the power `norm_type`, to the power 1 / `norm_type`."""
    window, options = each(dims, kernel_size), _pooling(dims, kernel_size, stride, 0, ceil_mode)
    result: Tensor = _batched(dims, input, lambda x: _core.lp_pool(x, norm_type, window, **options))
    return result


def _sizes(x: Tensor, output_size: int | Sequence[int | None] | None) -> list[int]:
    wanted = zip(each(x.ndim - 2, output_size), x.shape[2:], strict=True)
    return [own if size is None else size for size, own in wanted]


def _adaptive_avg_pool(dims: int, input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """Averages [N, C, ...] down to `output_size`, in which None keeps a size."""

    def apply(x: Tensor) -> Tensor:
        sizes = _sizes(x, output_size)
        return (
            _core.adaptive_avg_pool2d(x, *sizes) if dims == 2 else _core.adaptive_avg_pool(x, sizes)
        )

    result: Tensor = _batched(dims, input, apply)
    return result


def _adaptive_max_pool(
    dims: int, input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False
) -> Any:
    """The largest value in each window of the adaptive average, and perhaps its position."""
    found = _batched(dims, input, lambda x: _core.adaptive_max_pool(x, _sizes(x, output_size)))
    return found if return_indices else found[0]


def _max_unpool(
    dims: int,
    input: Tensor,
    indices: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Zeros, with each maximum of a pool back at its position."""
    options = _pooling(dims, kernel_size, stride, padding, False)
    axes = input.shape[-dims:], each(dims, kernel_size), options["stride"], options["padding"]
    sizes = [(n - 1) * step + size - 2 * side for n, size, step, side in zip(*axes, strict=True)]
    sizes = sizes if output_size is None else list(output_size[-dims:])
    lead = input.shape[:-dims]
    zero = _core.full((), 0, input.dtype.value, broadcast_beside(input))
    flat = zero.expand(*lead, math.prod(sizes))
    return flat.scatter(-1, indices.flatten(-dims), input.flatten(-dims)).reshape(*lead, *sizes)


conv1d = _over(1, _conv)
conv2d = _over(2, _conv)
conv3d = _over(3, _conv)
conv_transpose1d = _over(1, _conv_transpose)
conv_transpose2d = _over(2, _conv_transpose)
conv_transpose3d = _over(3, _conv_transpose)
max_pool1d = _over(1, _max_pool)
max_pool2d = _over(2, _max_pool)
max_pool3d = _over(3, _max_pool)
avg_pool1d = _over(1, _avg_pool)
avg_pool2d = _over(2, _avg_pool)
avg_pool3d = _over(3, _avg_pool)
lp_pool1d = _over(1, _lp_pool)
lp_pool2d = _over(2, _lp_pool)
lp_pool3d = _over(3, _lp_pool)
adaptive_avg_pool1d = _over(1, _adaptive_avg_pool)
adaptive_avg_pool2d = _over(2, _adaptive_avg_pool)
adaptive_avg_pool3d = _over(3, _adaptive_avg_pool)
adaptive_max_pool1d = _over(1, _adaptive_max_pool)
adaptive_max_pool2d = _over(2, _adaptive_max_pool)
adaptive_max_pool3d = _over(3, _adaptive_max_pool)
max_unpool1d = _over(1, _max_unpool)
max_unpool2d = _over(2, _max_unpool)
max_unpool3d = _over(3, _max_unpool)

_MODES = {
    "nearest": 0,
    "nearest-exact": 1,
    "linear": 2,
    "bilinear": 2,
    "trilinear": 2,
    "bicubic": 3,
}
_MODE_DIMS = {"linear": 1, "bilinear": 2, "trilinear": 3, "bicubic": 2}


def interpolate(
    input: Tensor,
    size: Ints | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the one, two or three last dimensions of [N, C, ...], to `size` or by `scale_factor`.

    The modes are "nearest", "nearest-exact", "area", "linear", "bilinear", "trilinear", "bicubic".
    """
    dims = input.ndim - 2
    if mode not in (*_MODES, "area") or not 1 <= dims == _MODE_DIMS.get(mode, dims) <= 3:
        raise ValueError(f"interpolate has no mode {mode!r} for {input.shape}")
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate needs either a size or a scale_factor")
    scales: dict[str, Any] = {}
    if size is None:
        factors = each(dims, scale_factor)
        size = [math.floor(n * factor) for n, factor in zip(input.shape[2:], factors, strict=True)]
        names = ("depth_scale", "height_scale", "width_scale")[-dims:]
        scales = {} if recompute_scale_factor else dict(zip(names, factors, strict=True))
    if mode == "area":
        return _core.adaptive_avg_pool(input, each(dims, size))
    return _core.interpolate(
        input,
        each(dims, size),
        mode=_MODES[mode],
        align_corners=align_corners,
        antialias=antialias,
        **scales,
    )


def upsample_nearest(
    input: Tensor, size: Ints | None = None, scale_factor: float | Sequence[float] | None = None
) -> Tensor:
    """An older name for `interpolate` in the mode "nearest"."""
    return interpolate(input, size, scale_factor)


def upsample_bilinear(
    input: Tensor, size: Ints | None = None, scale_factor: float | Sequence[float] | None = None
) -> Tensor:
    """An older name for `interpolate` in the mode "bilinear", with aligned corners."""
    return interpolate(input, size, scale_factor, "bilinear", align_corners=True)


def unfold(
    input: Tensor, kernel_size: Ints, dilation: Ints = 1, padding: Ints = 0, stride: Ints = 1
) -> Tensor:
    """From [N, C, H, W] to [N, C * the window's elements, windows]: a column for each window."""
    options: dict[str, Any] = {"dilation": dilation, "padding": padding, "stride": stride}
    window = each(2, kernel_size)
    result: Tensor = _batched(2, input, lambda x: _core.image_to_columns(x, window, **options))
    return result


def fold(
    input: Tensor,
    output_size: Ints,
    kernel_size: Ints,
    dilation: Ints = 1,
    padding: Ints = 0,
    stride: Ints = 1,
) -> Tensor:
    """The reverse of `unfold`, to images of `output_size`. Where windows overlap, it adds them."""
    options: dict[str, Any] = {"dilation": dilation, "padding": padding, "stride": stride}
    sizes = each(2, output_size), each(2, kernel_size)
    result: Tensor = _batched(1, input, lambda x: _core.columns_to_image(x, *sizes, **options))
    return result


def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """Interleaves the `groups` runs of the channels of [N, C, ...]."""
    return input.unflatten(1, (groups, -1)).transpose(1, 2).clone().flatten(1, 2)
