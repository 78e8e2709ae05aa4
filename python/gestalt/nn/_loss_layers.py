"""The losses as layers. Their weights are buffers, so they move with the module."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Literal

from gestalt._tensor import Tensor
from gestalt._types import Reduction
from gestalt.nn import functional as F
from gestalt.nn._function_layers import _Function

__all__ = [
    "BCELoss",
    "BCEWithLogitsLoss",
    "CTCLoss",
    "CosineEmbeddingLoss",
    "GaussianNLLLoss",
    "HingeEmbeddingLoss",
    "HuberLoss",
    "KLDivLoss",
    "L1Loss",
    "MarginRankingLoss",
    "MultiLabelMarginLoss",
    "MultiLabelSoftMarginLoss",
    "MultiMarginLoss",
    "NLLLoss",
    "PoissonNLLLoss",
    "SmoothL1Loss",
    "SoftMarginLoss",
    "TripletMarginLoss",
    "TripletMarginWithDistanceLoss",
]


class _Loss(_Function):
    def __post_init__(self) -> None:
        for name in ("weight", "pos_weight"):
            if name in self._names:
                self.register_buffer(name, getattr(self, name))


class L1Loss(_Loss, function=F.l1_loss):
    """Applies `functional.l1_loss`."""

    _: KW_ONLY
    reduction: Reduction = "mean"


class SmoothL1Loss(_Loss, function=F.smooth_l1_loss):
    """Applies `functional.smooth_l1_loss`."""

    _: KW_ONLY
    reduction: Reduction = "mean"
    beta: float = 1.0


class HuberLoss(_Loss, function=F.huber_loss):
    """Applies `functional.huber_loss`."""

    reduction: Reduction = "mean"
    delta: float = 1.0


class BCELoss(_Loss, function=F.binary_cross_entropy):
    """Applies `functional.binary_cross_entropy`."""

    weight: Tensor | None = None
    _: KW_ONLY
    reduction: Reduction = "mean"


class BCEWithLogitsLoss(_Loss, function=F.binary_cross_entropy_with_logits):
    """Applies `functional.binary_cross_entropy_with_logits`."""

    weight: Tensor | None = None
    _: KW_ONLY
    reduction: Reduction = "mean"
    pos_weight: Tensor | None = None


class NLLLoss(_Loss, function=F.nll_loss):
    """Applies `functional.nll_loss`."""

    weight: Tensor | None = None
    _: KW_ONLY
    ignore_index: int = -100
    reduction: Reduction = "mean"


class KLDivLoss(_Loss, function=F.kl_div):
    """Applies `functional.kl_div`."""

    _: KW_ONLY
    reduction: Reduction | Literal["batchmean"] = "mean"
    log_target: bool = False


class PoissonNLLLoss(_Loss, function=F.poisson_nll_loss):
    """Applies `functional.poisson_nll_loss`."""

    log_input: bool = True
    full: bool = False
    _: KW_ONLY
    eps: float = 1e-8
    reduction: Reduction = "mean"


class GaussianNLLLoss(_Loss, function=F.gaussian_nll_loss):
    """Applies `functional.gaussian_nll_loss`."""

    _: KW_ONLY
    full: bool = False
    eps: float = 1e-6
    reduction: Reduction = "mean"


class SoftMarginLoss(_Loss, function=F.soft_margin_loss):
    """Applies `functional.soft_margin_loss`."""

    _: KW_ONLY
    reduction: Reduction = "mean"


class MultiLabelSoftMarginLoss(_Loss, function=F.multilabel_soft_margin_loss):
    """Applies `functional.multilabel_soft_margin_loss`."""

    weight: Tensor | None = None
    _: KW_ONLY
    reduction: Reduction = "mean"


class HingeEmbeddingLoss(_Loss, function=F.hinge_embedding_loss):
    """Applies `functional.hinge_embedding_loss`."""

    margin: float = 1.0
    _: KW_ONLY
    reduction: Reduction = "mean"


class MarginRankingLoss(_Loss, function=F.margin_ranking_loss):
    """Applies `functional.margin_ranking_loss`."""

    margin: float = 0.0
    _: KW_ONLY
    reduction: Reduction = "mean"


class CosineEmbeddingLoss(_Loss, function=F.cosine_embedding_loss):
    """Applies `functional.cosine_embedding_loss`."""

    margin: float = 0.0
    _: KW_ONLY
    reduction: Reduction = "mean"


class MultiMarginLoss(_Loss, function=F.multi_margin_loss):
    """Applies `functional.multi_margin_loss`."""

    p: int = 1
    margin: float = 1.0
    weight: Tensor | None = None
    _: KW_ONLY
    reduction: Reduction = "mean"


class TripletMarginLoss(_Loss, function=F.triplet_margin_loss):
    """Applies `functional.triplet_margin_loss`."""

    margin: float = 1.0
    p: float = 2.0
    eps: float = 1e-6
    swap: bool = False
    _: KW_ONLY
    reduction: Reduction = "mean"


class TripletMarginWithDistanceLoss(_Loss, function=F.triplet_margin_with_distance_loss):
    """Applies `functional.triplet_margin_with_distance_loss`."""

    _: KW_ONLY
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None
    margin: float = 1.0
    swap: bool = False
    reduction: Reduction = "mean"


class MultiLabelMarginLoss(_Loss, function=F.multilabel_margin_loss):
    """Applies `functional.multilabel_margin_loss`."""

    _: KW_ONLY
    reduction: Reduction = "mean"


class CTCLoss(_Loss, function=F.ctc_loss):
    """Applies `functional.ctc_loss`."""

    blank: int = 0
    reduction: Reduction = "mean"
    zero_infinity: bool = False
