"""The losses of `functional` whose arguments need handling."""

from collections.abc import Callable
from typing import Literal

from gestalt import _core
from gestalt._indexing import as_index
from gestalt._tensor import Tensor
from gestalt._types import Ints, Reduction, reduction_code, warn
from gestalt._writing import as_source, broadcast_beside, has_gradient

__all__ = [
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "ctc_loss",
    "gaussian_nll_loss",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "multi_margin_loss",
    "multilabel_margin_loss",
    "multilabel_soft_margin_loss",
    "nll_loss",
    "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
]


def _classes_last(scores: Tensor) -> Tensor:
    return scores.movedim(1, -1) if scores.ndim > 2 else scores


def _reduce(losses: Tensor, reduction: Reduction) -> Tensor:
    return (losses.mean, losses.sum, lambda: losses)[reduction_code(reduction)]()


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The loss of logits whose classes are dimension 1.

    `target` holds the classes' numbers, or has the shape of `input` and holds their probabilities.
    """
    is_soft = target.is_floating_point() and target.shape == input.shape
    if has_gradient(weight) and not is_soft:
        warn("cross_entropy gives its class weights no gradient. Detach them if that is meant")
    return (_core.soft_cross_entropy if is_soft else _core.cross_entropy)(
        _classes_last(input),
        _classes_last(target) if is_soft else target,
        reduction=reduction_code(reduction),
        class_weights=weight,
        label_smoothing=label_smoothing,
        use_ignore_index=True,
        ignore_index=ignore_index,
    )


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
) -> Tensor:
    """`cross_entropy` of scores that are already log-probabilities."""
    if has_gradient(weight):
        warn("nll_loss gives its class weights no gradient. Detach them if that is meant")
    return _core.nll_loss(
        _classes_last(input),
        target.squeeze(0) if input.ndim == 1 else target,
        reduction=reduction_code(reduction),
        class_weights=weight,
        use_ignore_index=True,
        ignore_index=ignore_index,
    )


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: Reduction = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """The cross entropy between `sigmoid(input)` and the probabilities `target`, times `weight`.

    The term for a positive target counts `pos_weight` times.
    """
    code = reduction_code(reduction)
    if weight is None and pos_weight is None:
        return _core.binary_cross_entropy_with_logits(input, target, code)
    return _core.weighted_logistic_loss(input, target, weight, pos_weight, code)


def multilabel_soft_margin_loss(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: Reduction = "mean"
) -> Tensor:
    """The mean of `binary_cross_entropy_with_logits` over the last dimension."""
    each = binary_cross_entropy_with_logits(input, target, weight, reduction="none")
    return _reduce(each.mean(-1), reduction)


def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    *,
    reduction: Reduction = "mean",
) -> Tensor:
    """The mean over the other classes of `max(margin - input[target] + input[class], 0) ** p`."""
    if input.ndim < 2:
        input = input.reshape(*target.shape, input.numel())
    return _core.multi_margin_loss(input, target, p, margin, weight, reduction_code(reduction))


def multilabel_margin_loss(
    input: Tensor, target: Tensor, *, reduction: Reduction = "mean"
) -> Tensor:
    """The hinge loss between each of a row's labels and each other class, over the classes' number.

    `target` has the shape of `input`, and a row's labels end at its first negative one.
    """
    if not input.ndim:
        input = input.unsqueeze(0)
    labels = target if target.ndim else target.unsqueeze(0)
    return _core.multilabel_margin_loss(input, labels, reduction_code(reduction))


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Ints,
    target_lengths: Tensor | Ints,
    blank: int = 0,
    reduction: Reduction = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """The connectionist temporal classification loss of log-probabilities [T, N, C] or [T, C].

    `targets` is [N, S], or the targets end to end, whose longest length is then read on the host.
    """
    steps, lengths = (as_index(log_probs, n).flatten() for n in (input_lengths, target_lengths))
    targets = as_index(log_probs, targets)
    if log_probs.ndim == 2:
        rest = steps, lengths, blank, reduction, zero_infinity
        return ctc_loss(
            log_probs.unsqueeze(1), targets.reshape(1, targets.numel()), *rest
        ).squeeze()
    if targets.ndim == 1:
        longest = int(lengths.max())
        within = _core.arange(0, longest, 1, lengths.dtype.value, broadcast_beside(lengths))
        places = (lengths.cumsum(0) - lengths).unsqueeze(1) + within
        targets = targets[_core.where(within < lengths.unsqueeze(1), places, 0)]
    return _core.ctc_loss(
        log_probs,
        targets,
        steps,
        lengths,
        reduction=reduction_code(reduction),
        blank=blank,
        zero_infinity=zero_infinity,
    )


def l1_loss(input: Tensor, target: Tensor, *, reduction: Reduction = "mean") -> Tensor:
    """The absolute difference of `input` and `target`, which have one shape."""
    return _core.smooth_l1_loss(input, target, 0, reduction_code(reduction))


def huber_loss(
    input: Tensor, target: Tensor, reduction: Reduction = "mean", delta: float = 1.0
) -> Tensor:
    """Half the squared difference up to `delta`, and beyond that a line of slope `delta`."""
    return _core.huber_loss(input, target, delta, reduction_code(reduction))


def kl_div(
    input: Tensor,
    target: Tensor,
    *,
    reduction: Reduction | Literal["batchmean"] = "mean",
    log_target: bool = False,
) -> Tensor:
    """`target * (log(target) - input)`. With `log_target`, the target is given as its logarithm.

    The reduction "batchmean" divides the sum by the size of dimension 0.
    """
    if reduction != "batchmean":
        return _core.kl_div(input, target, log_target, reduction_code(reduction))
    total = _core.kl_div(input, target, log_target, reduction_code("sum"))
    return total / input.shape[0] if input.ndim else total


def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: Reduction = "mean",
) -> Tensor:
    """The negative log density of `target` under a normal distribution of mean `input`.

    The variance may lack the last dimension, and is raised to at least `eps`. Only `full` adds the
    constant term.
    """
    variance = as_source(input, var)
    if variance.shape == input.shape[:-1] != input.shape:
        variance = variance.unsqueeze(-1)
    return _core.gaussian_nll_loss(input, target, variance, full, eps, reduction_code(reduction))


def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: Reduction = "mean",
) -> Tensor:
    """`max(margin + distance(anchor, positive) - distance(anchor, negative), 0)`.

    With `swap`, the negative's distance is that to the nearer of the other two.
    """
    if distance_function is None:
        return triplet_margin_loss(
            anchor, positive, negative, margin, swap=swap, reduction=reduction
        )
    near, far = distance_function(anchor, positive), distance_function(anchor, negative)
    if swap:
        far = far.minimum(distance_function(positive, negative))
    one = as_source(near, 1)
    return _core.margin_ranking_loss(far, near, one, margin, reduction_code(reduction))


def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    *,
    reduction: Reduction = "mean",
) -> Tensor:
    """`triplet_margin_with_distance_loss` with the norm of order `p` along the last dimension."""
    return triplet_margin_with_distance_loss(
        anchor,
        positive,
        negative,
        distance_function=lambda a, b: (a - b + eps).norm(p, -1),
        margin=margin,
        swap=swap,
        reduction=reduction,
    )
