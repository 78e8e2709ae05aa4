"""The built-in optimisers.

`foreach`, `fused` and `capturable` change nothing, since every step is fused and can be captured.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

from gestalt import _core
from gestalt._types import refuse
from gestalt.optim._fused import Fused
from gestalt.optim._optimizer import Parameters


class SGD(Fused):
    """Stochastic gradient descent, with optional momentum."""

    _state_names: ClassVar = {"momentum": "momentum_buffer"}

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        maximize: bool = False,
        *,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        refuse("SGD", differentiable=differentiable)
        super().__init__(
            params,
            lr=lr,
            momentum=momentum,
            dampening=dampening,
            weight_decay=weight_decay,
            nesterov=nesterov,
            maximize=maximize,
        )
        if any(g["nesterov"] and (g["dampening"] or not g["momentum"]) for g in self.param_groups):
            raise ValueError("nesterov needs a momentum, such as 0.9, and no dampening")

    def _create(self) -> int:
        return _core.sgd(self._parameters(), lr=1)

    def _settings(self, group: Mapping[str, Any]) -> dict[str, Any]:
        return {name: group[name] for name in ("momentum", "dampening", "nesterov", "maximize")}


class AdamW(Fused):
    """Adam with decoupled weight decay. Unlike in PyTorch, there is none by default."""

    _state_names: ClassVar = {
        "mean": "exp_avg",
        "square": "exp_avg_sq",
        "max_square": "max_exp_avg_sq",
    }
    _decouples = True

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        do_bias_correction: bool = True,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool | None = None,
    ) -> None:
        refuse(type(self).__name__, differentiable=differentiable)
        if decoupled_weight_decay is None:
            decoupled_weight_decay = self._decouples
        super().__init__(
            params,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            amsgrad=amsgrad,
            do_bias_correction=do_bias_correction,
            maximize=maximize,
            decoupled_weight_decay=decoupled_weight_decay,
        )

    def _create(self) -> int:
        return _core.adamw(self._parameters(), lr=1)

    def _settings(self, group: Mapping[str, Any]) -> dict[str, Any]:
        beta1, beta2 = group["betas"]
        return {
            "beta1": beta1,
            "beta2": beta2,
            "epsilon": group["eps"],
            "amsgrad": group["amsgrad"],
            "bias_correction": group["do_bias_correction"],
            "maximize": group["maximize"],
            "decoupled": group["decoupled_weight_decay"],
        }


class Adam(AdamW):
    """Adam, whose weight decay is added to the gradient unless it is to be decoupled."""

    _decouples = False
