"""The part of pytorch_ops.py for indexing, rearranging, windows, and the losses of losses.h."""

from types import SimpleNamespace

import torch
from torch.nn import functional as F

DEFAULTS = {
    "gt_scatter_options": {"combine": None, "exclude_base": False, "in_place": False},
    "gt_convolution_options": {"transposed": False},
    "gt_interpolate_options": {"mode": "nearest", "align_corners": False, "antialias": False},
    "gt_window_options": {},
    "gt_ctc_options": {},
}

CONSTANTS = {
    **{f"GT_EDGE_{mode.upper()}": mode for mode in ("reflect", "replicate", "circular")},
    "GT_COMBINE_SUM": "sum",
    "GT_COMBINE_PRODUCT": "prod",
    "GT_COMBINE_MAX": "amax",
    "GT_COMBINE_MIN": "amin",
    "GT_COMBINE_MEAN": "mean",
    "GT_INTERPOLATE_LINEAR": "linear",
    "GT_INTERPOLATE_CUBIC": "cubic",
}


def given_or_default(given, kind):
    return given or SimpleNamespace(**DEFAULTS[kind])


def for_dims(name, x):
    return getattr(F, f"{name}{x.ndim - 2}d")


def subscript(indices):
    return tuple(slice(None) if index is None else index for index in indices)


def index_put(base, indices, _, values, given):
    if given_or_default(given, "gt_scatter_options").combine:
        return torch.ops.aten.index_put(base, list(indices), values, True)
    result = base.clone()
    result[subscript(indices)] = values
    return result


def scatter(base, dim, index, source, given):
    """PyTorch has no gradient for a source that is larger than the index."""
    o = given_or_default(given, "gt_scatter_options")
    source = source[tuple(map(slice, index.shape))] if torch.is_tensor(source) else source
    if not o.combine:
        return base.scatter(dim, index, source)
    if o.exclude_base:  # PyTorch would let an old value that ties take a share of the gradient
        base = base.scatter(dim, index, 99)
    return base.scatter_reduce(dim, index, source, o.combine, include_self=not o.exclude_base)


def extend(x, dim, before, after, mode):
    return F.pad(x.transpose(dim, -1), (before, after), mode).transpose(dim, -1)


def convolution(x, weight, bias, given):
    chosen = dict(vars(given))
    return for_dims("conv_transpose" if chosen.pop("transposed") else "conv", x)(
        x, weight, bias, **chosen
    )


def avg_pool(x, window, given):
    chosen = dict(vars(given))
    chosen["count_include_pad"] = not chosen.pop("exclude_padding", False)
    divisor = {"divisor_override": chosen.pop("divisor")} if "divisor" in chosen else {}
    return for_dims("avg_pool", x)(x, window, **chosen, **divisor)


def with_places(found, more):
    more[0] = found[1]
    return found[0]


def interpolate(x, sizes, given):
    o = given_or_default(given, "gt_interpolate_options")
    if o.mode == "nearest":
        return F.interpolate(x, sizes)
    mode = ("", "bi", "tri")[x.ndim - 3] + o.mode
    return F.interpolate(x, sizes, None, mode, o.align_corners, antialias=o.antialias)


def instance_norm(x, layer, _):
    weight, bias, mean, variance = layer
    return F.instance_norm(x, mean, variance, weight, bias)


def loss(function, *names):
    """PyTorch's dtype is at times one operand's, and here it is always the widest."""

    def apply(*arguments):
        *rest, how = arguments
        dtype = rest[0].dtype
        for x in filter(torch.is_tensor, rest):
            dtype = torch.promote_types(dtype, x.dtype)
        rest = [x.to(dtype) if torch.is_tensor(x) and x.is_floating_point() else x for x in rest]
        first = len(rest) - len(names)
        return function(*rest[:first], **dict(zip(names, rest[first:], strict=True)), reduction=how)

    return apply


def by_class(function):
    def apply(x, target, o):
        smoothing = {"label_smoothing": o.label_smoothing} if o.label_smoothing else {}
        return loss(lambda *a, **k: function(*a, **k, **smoothing))(
            x, target, o.class_weights, o.reduction
        )

    return apply


OPS = {
    "block_diag": lambda blocks, _: torch.block_diag(*blocks),
    "unfold": torch.Tensor.unfold,
    "repeat": torch.Tensor.repeat,
    "repeat_interleave": lambda x, times, dim, _: x.repeat_interleave(times, dim),
    "extend": extend,
    "index": lambda x, indices, _: x[subscript(indices)],
    "nonzero": lambda x, rows: x.nonzero() if rows < 0 else x.nonzero_static(size=rows),
    "index_put": index_put,
    "scatter": scatter,
    "convolution": convolution,
    "instance_norm": instance_norm,
    "group_norm": F.group_norm,
    "avg_pool": avg_pool,
    "max_pool": lambda x, window, o, more: with_places(
        for_dims("max_pool", x)(x, window, **vars(o), return_indices=True), more
    ),
    "lp_pool": lambda x, order, window, _: for_dims("lp_pool", x)(x, order, window),
    "adaptive_avg_pool": lambda x, sizes: for_dims("adaptive_avg_pool", x)(x, sizes),
    "adaptive_max_pool": lambda x, sizes, more: with_places(
        for_dims("adaptive_max_pool", x)(x, sizes, True), more
    ),
    "interpolate": interpolate,
    "image_to_columns": lambda x, window, o: F.unfold(x, window, **vars(o)),
    "columns_to_image": lambda x, image, window, o: F.fold(x, image, window, **vars(o)),
    "smooth_l1_loss": loss(F.smooth_l1_loss, "beta"),
    "huber_loss": loss(F.huber_loss, "delta"),
    "binary_cross_entropy": loss(F.binary_cross_entropy),
    "weighted_logistic_loss": loss(F.binary_cross_entropy_with_logits, "pos_weight"),
    "soft_margin_loss": loss(F.soft_margin_loss),
    "kl_div": loss(F.kl_div, "log_target"),
    "poisson_nll_loss": loss(F.poisson_nll_loss, "eps"),
    "gaussian_nll_loss": loss(F.gaussian_nll_loss),
    "hinge_embedding_loss": loss(F.hinge_embedding_loss),
    "margin_ranking_loss": loss(F.margin_ranking_loss),
    "cosine_embedding_loss": loss(F.cosine_embedding_loss),
    "nll_loss": by_class(F.nll_loss),
    "soft_cross_entropy": by_class(F.cross_entropy),
    "multilabel_margin_loss": loss(F.multilabel_margin_loss),
    "ctc_loss": lambda *given: F.ctc_loss(*given[:4], **vars(given[4])),
    "multi_margin_loss": loss(F.multi_margin_loss),
}
