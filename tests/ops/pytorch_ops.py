"""The names that cases.def uses, in terms of PyTorch."""

import math
from types import SimpleNamespace
from typing import Any

import pytorch_moves
import torch
from pytorch_math import MATH_CONSTANTS, MATH_OPS, SAMPLERS
from torch.nn import functional as F

DTYPES = {
    torch.bool: "bool",
    torch.uint8: "u8",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.int8: "i8",
    torch.int16: "i16",
}

DEFAULTS = {
    "gt_conv2d_options": {"stride": 1, "padding": 0, "dilation": 1, "groups": 1},
    "gt_batch_norm_options": {
        "evaluate": False,
        "activation": lambda x: x,
        "residual": 0,
        "epsilon": 1e-5,
        "momentum": 0.1,
    },
    "gt_pool_options": {
        "stride": None,
        "padding": 0,
        "dilation": 1,
        "ceil_mode": False,
        "exclude_padding": False,
    },
    **pytorch_moves.DEFAULTS,
    "gt_experts_options": {"activation": F.silu},
    "gt_norm_options": {"epsilon": 1e-5, "dims": 1},
    "gt_attention_options": {"mask": None, "bias": None, "scale": None, "dropout": 0},
    "gt_cross_entropy_options": {
        "reduction": "mean",
        "class_weights": None,
        "label_smoothing": 0.0,
        "ignore_index": -100,
    },
}


class Random(Exception):
    """The result depends on Gestalt's own random numbers."""


def random(*_):
    raise Random


def options(kind, **given):
    return SimpleNamespace(**DEFAULTS[kind] | given)


def dims_of(x, dims):
    return list(dims or range(x.ndim))


def reduction(function):
    return lambda x, dims, keep: function(x, dims_of(x, dims), keepdim=keep)


def arg_extreme(function):
    """PyTorch's take one dimension, so the reduced ones are merged first."""

    def apply(x, dims, keep):
        dims = sorted(d % x.ndim for d in dims_of(x, dims))
        kept = [d for d in range(x.ndim) if d not in dims]
        sizes = [x.shape[d] for d in kept]
        rows = x.permute(kept + dims).reshape([*sizes, math.prod(x.shape[d] for d in dims)])
        with_ones = [1 if d in dims else size for d, size in enumerate(x.shape)]
        return function(rows, -1).reshape(with_ones if keep else sizes)

    return apply


def with_number(function):
    """A number as a 0-dimension tensor, for the functions that take no number."""

    def apply(*operands):
        dtype = torch.result_type(*operands)
        return function(*(x if torch.is_tensor(x) else torch.tensor(x).to(dtype) for x in operands))

    return apply


def topk(x, k, dim, largest, more):
    """A stable sort, since torch.topk leaves the order of ties open."""
    values, indices = (
        t.narrow(dim, 0, k) for t in x.sort(dim=dim, descending=largest, stable=True)
    )
    if more:
        more[0] = indices
    return values


def split(x, dim, lengths, count, more):
    more[:count] = x.split(lengths, dim)


def write(base, start, source):
    corner = start or [0] * base.ndim
    base[tuple(slice(at, at + n) for at, n in zip(corner, source.shape, strict=True))] = source


def slice_along(x, dim, start, end, step):
    return x[(slice(None),) * (dim % x.ndim) + (slice(start, end, min(step, 2**31)),)]


def pad(x, dim, before, after, value):
    return F.pad(x, [0, 0] * (x.ndim - 1 - dim % x.ndim) + [before, after], value=value)


def scatter_add(base, dim, index, source):
    """PyTorch has no gradient for a source that is larger than the index."""
    return base.scatter_add(dim, index, source[tuple(map(slice, index.shape))])


def weight_gradient(dy, x, more):
    rows = dy.flatten(0, -2)
    if more:
        more[0] = rows.sum(0)
    return rows.T @ x.flatten(0, -2)


def batch_norm(x, layer, given):
    weight, bias, mean, variance = [*layer, None, None, None][:4]
    given = given or options("gt_batch_norm_options")
    training = mean is None or not given.evaluate
    y = F.batch_norm(x, mean, variance, weight, bias, training, given.momentum, given.epsilon)
    return given.activation((y + given.residual).to(x.dtype))


def max_pool(x, height, width, given):
    o = given or options("gt_pool_options")
    return F.max_pool2d(x, (height, width), o.stride, o.padding, o.dilation, o.ceil_mode)


def avg_pool(x, height, width, given):
    o = given or options("gt_pool_options")
    return F.avg_pool2d(x, (height, width), o.stride, o.padding, o.ceil_mode, not o.exclude_padding)


def norm(function):
    def apply(x, *rest):
        *parameters, given = rest
        given = given or options("gt_norm_options")
        dims = next((p.ndim for p in parameters if p is not None), given.dims)
        return function(x, x.shape[-dims:], *parameters, eps=given.epsilon)

    return apply


def add_then(function):
    def apply(stream, branch, *rest):
        if branch is not None:
            stream[0] = (stream[0] + branch).to(stream[0].dtype)
        return function(stream[0], *rest)

    return apply


def dropout(x, probability):
    return F.dropout(x, probability) if probability in (0, 1) else random()


def conv2d(x, weight, bias, given):
    """PyTorch mishandles a convolution with no channels, so each side gets one more, of zeros."""
    chosen = vars(given) if given else {}
    if weight.numel() > 0:
        return F.conv2d(x, weight, bias, **chosen)
    bias = None if bias is None else F.pad(bias, (0, 1))
    x, weight = F.pad(x, (0, 0, 0, 0, 0, 1)), F.pad(weight, (0, 0, 0, 0, 0, 1, 0, 1))
    return F.conv2d(x, weight, bias, **chosen)[:, :-1]


def rotary_embedding(x, frequencies, positions, interleaved):
    half = len(frequencies)
    angles = positions.double().unsqueeze(-1) * frequencies.double()
    turned, rest = x[..., : 2 * half].double(), x[..., 2 * half :]
    pairs = turned.unflatten(-1, (half, 2) if interleaved else (2, half))
    axis = -1 if interleaved else -2
    numbers = torch.complex(*pairs.unbind(axis)) * torch.polar(torch.ones_like(angles), angles)
    turned = torch.stack([numbers.real, numbers.imag], axis).flatten(-2)
    return torch.cat([turned.to(x.dtype), rest], -1)


def attention(query, key, value, given):
    given = given or options("gt_attention_options")
    if given.dropout:
        random()
    by_head = (t.transpose(1, 2) for t in (query, key, value))
    return F.scaled_dot_product_attention(
        *by_head, given.bias, is_causal=bool(given.mask), scale=given.scale, enable_gqa=True
    ).transpose(1, 2)


def cross_entropy(logits, labels, given):
    """The classes are last, and half logits give an f32 loss."""
    given = given or options("gt_cross_entropy_options")
    loss = F.cross_entropy(
        logits.reshape(labels.numel(), logits.shape[-1]),
        labels.flatten(),
        given.class_weights,
        ignore_index=given.ignore_index,
        reduction=given.reduction,
        label_smoothing=given.label_smoothing,
    ).to(torch.promote_types(logits.dtype, torch.float32))
    return loss.reshape(labels.shape) if given.reduction == "none" else loss


def binary_cross_entropy(logits, target, how):
    """PyTorch gives the target's dtype, even if the logits' is wider."""
    dtype = torch.result_type(logits, target)
    return F.binary_cross_entropy_with_logits(logits, target.to(dtype), reduction=how)


def gelu_tanh(x):
    return F.gelu(x, approximate="tanh")


# An op that is not listed here is PyTorch's function of the same name.
def grouped_mm(a, b, ends):
    """PyTorch's own takes neither f64 nor these sizes."""
    if ends is None:
        return a @ b
    length = b.shape[1] if a.ndim == 3 else a.shape[0] if b.ndim == 3 else b.shape[0]
    group = torch.searchsorted(ends.long(), torch.arange(length), right=True)
    member = (group == torch.arange(len(ends))[:, None]).to(a.dtype)
    if a.ndim == b.ndim:
        return (a * member[:, None]) @ b
    return (a @ b * member.unsqueeze(1 if a.ndim == 3 else 2)).sum(0)


def mixture_of_experts(x, choices, weights, gate_up, down, chosen):
    matrices = gate_up.flatten(1, -2)[choices.long()]
    gate, up = torch.einsum("...khw,...w->...kh", matrices, x).tensor_split(2, -1)
    hidden = (chosen.activation if chosen else F.silu)(gate) * up
    return torch.einsum("...kwh,...kh,...k->...w", down[choices.long()], hidden, weights)


OPS = {
    "scalar": float,
    "integer": int,
    "shape_of": lambda x: x.shape,
    "size": lambda x, dim: x.shape[dim],
    "dtype_of": lambda x: x.dtype,
    "layout_of": lambda x: None,
    "full": lambda shape, value, dtype, _: torch.full(shape, value, dtype=dtype),
    "zeros": lambda shape, dtype, _: torch.zeros(shape, dtype=dtype),
    "ones": lambda shape, dtype, _: torch.ones(shape, dtype=dtype),
    "arange": lambda start, end, step, dtype, _: torch.arange(start, end, step, dtype=dtype),
    **MATH_OPS,
    **dict.fromkeys(SAMPLERS, random),
    "rand": random,
    "randn": random,
    "randint": random,
    "to_global": lambda x, _: x,
    "to_local": lambda x: x,
    "to_device": lambda x, _: x,
    "box_gradient": lambda x, _: x,
    "write": write,
    "cast": torch.Tensor.to,
    "minimum": with_number(torch.minimum),
    "maximum": with_number(torch.maximum),
    "ge": lambda a, b: a >= b,
    "gelu": F.gelu,
    "gelu_tanh": gelu_tanh,
    "silu": F.silu,
    "sum": reduction(torch.sum),
    "mean": reduction(torch.mean),
    "var": lambda x, dims, less, keep: x.var(dims_of(x, dims), correction=less, keepdim=keep),
    "std": lambda x, dims, less, keep: x.std(dims_of(x, dims), correction=less, keepdim=keep),
    "max": reduction(torch.amax),
    "min": reduction(torch.amin),
    "argmax": arg_extreme(torch.argmax),
    "argmin": arg_extreme(torch.argmin),
    # PyTorch gives u8 for u8, for the sake of old programs.
    "any": lambda *arguments: reduction(torch.any)(*arguments).bool(),
    "all": lambda *arguments: reduction(torch.all)(*arguments).bool(),
    "norm": lambda x, order, dims, keep: torch.linalg.vector_norm(x, order, dims_of(x, dims), keep),
    "logsumexp": lambda x, dims, keep: x.logsumexp(dims_of(x, dims) or 0, keep),
    "topk": topk,
    "expand": torch.Tensor.expand,
    "squeeze": lambda x, dims: x.squeeze(dims_of(x, dims)),
    "slice": slice_along,
    "split": split,
    "contiguous": torch.clone,
    "concat": lambda tensors, _, dim: torch.cat(tensors, dim),
    "stack": lambda tensors, _, dim: torch.stack(tensors, dim),
    "pad": pad,
    "embedding": lambda table, ids: F.embedding(ids, table),
    "embedding_bag": lambda table, ids, offsets, weights, mode, options: F.embedding_bag(
        ids.long(), table, mode=mode, per_sample_weights=weights
    ),
    "scatter_add": scatter_add,
    "conv2d": conv2d,
    "grouped_mm": grouped_mm,
    "mixture_of_experts": mixture_of_experts,
    "linear": F.linear,
    "linear_activation": lambda x, weight, bias, then: then(F.linear(x, weight, bias)),
    "matmul_bias_add_grad": weight_gradient,
    "layer_norm": norm(F.layer_norm),
    "rms_norm": norm(F.rms_norm),
    "add_layer_norm": add_then(norm(F.layer_norm)),
    "add_rms_norm": add_then(norm(F.rms_norm)),
    "batch_norm": batch_norm,
    "max_pool2d": max_pool,
    "avg_pool2d": avg_pool,
    "adaptive_avg_pool2d": lambda x, *size: F.adaptive_avg_pool2d(x, size),
    "dropout": dropout,
    "feature_dropout": random,
    "alpha_dropout": random,
    "rrelu": random,
    "rotary_embedding": rotary_embedding,
    "attention": attention,
    "cross_entropy": cross_entropy,
    "linear_cross_entropy": lambda x, weight, *rest: cross_entropy(F.linear(x, weight), *rest),
    "mse_loss": lambda x, target, how: F.mse_loss(x, target, reduction=how),
    "binary_cross_entropy_with_logits": binary_cross_entropy,
}

CONSTANTS = {
    **MATH_CONSTANTS,
    "true": True,
    "false": False,
    "NULL": None,
    "INFINITY": math.inf,
    "INT64_MAX": 2**63 - 1,
    "GT_NONE": None,
    "GT_CPU": "cpu",
    "GT_SCALAR": (),
    "GT_ALL_DIMS": (),
    "GT_OPTIONS": options,
    "GT_REDUCE_MEAN": "mean",
    "GT_REDUCE_SUM": "sum",
    "GT_REDUCE_NONE": "none",
    "GT_ACTIVATION_NONE": lambda x: x,
    "GT_ACTIVATION_RELU": F.relu,
    "GT_ACTIVATION_GELU": F.gelu,
    "GT_ACTIVATION_GELU_TANH": gelu_tanh,
    "GT_ACTIVATION_SILU": F.silu,
    "GT_ROTARY_HALVES": False,
    "GT_ROTARY_INTERLEAVED": True,
    "GT_CAUSAL_FROM_TOP_LEFT": True,
    "DONE": lambda _: None,
    **pytorch_moves.CONSTANTS,
}


def namespace(more: list[Any]) -> dict[str, Any]:
    """`more` takes the results after the first."""

    def updated(tensor):
        more[0] = tensor
        return more

    def keep_too(tensor):
        more[1] = tensor
        return tensor

    return (
        {
            f"gt_{name}": function
            for name, function in (vars(F) | vars(torch) | OPS | pytorch_moves.OPS).items()
        }
        | {f"GT_{name.upper()}": dtype for dtype, name in DTYPES.items()}
        | {kind: kind for kind in DEFAULTS}
        | dict.fromkeys(
            ["GT_SHAPE", "GT_DIMS", "LIST", "TENSORS", "PAIR", "LAYER"], lambda *items: items
        )
        | CONSTANTS
        | {"MORE": more, "UPDATED": updated, "KEEP": lambda tensor: updated(tensor)[0]}
        | {"KEEP_TOO": keep_too}
    )
