"""How PyTorch spells the numeric ops of cases.def, where that differs."""

import torch
from torch.nn import functional as F


def load_balancing_loss(probabilities, choices):
    experts = probabilities.shape[-1]
    rows = probabilities.reshape(-1, experts).to(
        torch.promote_types(probabilities.dtype, torch.float32)
    )
    shares = torch.bincount(choices.flatten(), None, experts).to(rows.dtype) / max(
        choices.numel(), 1
    )
    return experts * (shares * rows.sum(0) / max(len(rows), 1)).sum()


def with_indices(function):
    """The second result goes where the last argument says."""

    def apply(*arguments):
        values, indices = function(*arguments[:-1])
        if arguments[-1]:
            arguments[-1][0] = indices
        return values

    return apply


def kthvalue(x, k, dim, keep):
    """From a stable sort, since torch.kthvalue leaves the order of ties open."""
    picked = (t.narrow(dim, k - 1, 1) for t in x.sort(dim=dim, stable=True))
    return [t if keep else t.squeeze(dim) for t in picked]


def prod(x, dims, keep):
    for dim in sorted(dims, reverse=True):
        x = x.prod(dim, keep)
    return x


def unique(x, dim, consecutive, _size, more, _third):
    function = torch.unique_consecutive if consecutive else torch.unique
    dim = dim if x.ndim > 1 else None
    values, more[0], more[1] = function(x, return_inverse=True, return_counts=True, dim=dim)
    return values


def quantile(x, shares, dim, keep, method, skip_nan):
    function = torch.nanquantile if skip_nan else torch.quantile
    return function(x, shares, dim, keep, interpolation=method)


def addmm(x, a, b, beta, alpha):
    if a.ndim == 2:
        return torch.addmm(x, a, b, beta=beta, alpha=alpha)
    return torch.baddbmm(x, a, b.expand(len(a), *b.shape), beta=beta, alpha=alpha)


def cdist(a, b, order, by_product):
    return torch.cdist(a, b, order, ("" if by_product else "donot_") + "use_mm_for_euclid_dist")


MATH_OPS = {
    "linspace": lambda *bounds: torch.linspace(*bounds[:3], dtype=bounds[3]),
    "logspace": lambda *bounds: torch.logspace(*bounds[:4], dtype=bounds[4]),
    "eye": lambda rows, columns, dtype, _: torch.eye(rows, columns, dtype=dtype),
    "round_decimals": lambda x, decimals: x.round(decimals=decimals),
    "trunc_divide": lambda a, b: torch.div(a, b, rounding_mode="trunc"),
    "heaviside": lambda x, values: torch.heaviside(x.detach(), values),
    "addcmul": lambda x, a, b, scale: torch.addcmul(x, a, b, value=scale),
    "addcdiv": lambda x, a, b, scale: torch.addcdiv(x, a, b, value=scale),
    # PyTorch's own has a slope that is rounded to f32.
    "hardsigmoid": lambda x: F.relu6(x + 3) / 6,
    "ndtr": torch.special.ndtr,
    "ndtri": torch.special.ndtri,
    "xlog1py": torch.special.xlog1py,
    "logit": lambda x, margin: torch.logit(x, None if margin < 0 else margin),
    "prod": prod,
    "nansum": lambda x, dims, keep: x.nansum(dims, keep),
    "nanmean": lambda x, dims, keep: x.nanmean(dims or None, keep),
    "count_nonzero": lambda x, dims, _: x.count_nonzero(dims),
    "cummax": with_indices(torch.cummax),
    "cummin": with_indices(torch.cummin),
    "sort": with_indices(lambda x, dim, down: x.sort(dim=dim, descending=down, stable=True)),
    "kthvalue": with_indices(kthvalue),
    "median": with_indices(
        lambda x, dim, keep, skip: (x.nanmedian if skip else x.median)(dim, keep)
    ),
    "median_of_all": lambda x, skip_nan: x.nanmedian() if skip_nan else x.median(),
    "mode": with_indices(torch.mode),
    "quantile": quantile,
    "searchsorted": lambda ordered, values, right: torch.searchsorted(ordered, values, right=right),
    "unique": unique,
    "expert_counts": lambda choices, experts: torch.bincount(choices.flatten(), None, experts),
    "load_balancing_loss": load_balancing_loss,
    "bincount": lambda x, weights, least, size: torch.bincount(x, weights, max(least, size)),
    "einsum": lambda equation, tensors, _: torch.einsum(equation, tensors),
    "tensordot": lambda a, b, *dims: torch.tensordot(a, b, dims),
    "bilinear": F.bilinear,
    "addmm": addmm,
    "addbmm": lambda x, a, b, beta, alpha: torch.addbmm(x, a, b, beta=beta, alpha=alpha),
    "addr": lambda x, a, b, beta, alpha: torch.addr(x, a, b, beta=beta, alpha=alpha),
    # torch.trace has a wrong gradient for a tall matrix.
    "trace": lambda x: x.diagonal().sum(),
    "cdist": cdist,
}

SAMPLERS = "randperm", "bernoulli", "multinomial", "exponential", "geometric", "cauchy"

MATH_CONSTANTS = {"THIRD": None, "GT_QUANTILE_LINEAR": "linear", "GT_QUANTILE_HIGHER": "higher"}
