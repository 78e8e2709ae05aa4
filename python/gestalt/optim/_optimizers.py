"""The built-in optimisers.

`foreach`, `fused` and `capturable` change nothing, since every step is fused and can be captured.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

from gestalt import _core
from gestalt._types import DType, refuse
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


class Muon(Fused):
    """Steps along each matrix's momentum, made nearly orthogonal. Give other parameters to AdamW.

    The iterations are in the parameter's precision, with float32 for float16. PyTorch's are in
    bfloat16, which is much faster on a GPU, and which `ns_dtype` can ask for.
    """

    _state_names: ClassVar = {"momentum": "momentum_buffer"}

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
        *,
        ns_dtype: DType | None = None,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            weight_decay=weight_decay,
            momentum=momentum,
            nesterov=nesterov,
            ns_coefficients=ns_coefficients,
            eps=eps,
            ns_steps=ns_steps,
            adjust_lr_fn=adjust_lr_fn,
            ns_dtype=ns_dtype,
        )

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Adds matrices, at any time. Settings that the group lacks come from `defaults`."""
        super().add_param_group(param_group)
        if others := [p.shape for p in self.param_groups[-1]["params"] if p.ndim != 2]:
            self.param_groups.pop()
            raise ValueError(f"Muon takes matrices, not {others[0]}. Give that one to AdamW")

    def _create(self) -> int:
        return _core.muon(self._parameters(), lr=1)

    def _settings(self, group: Mapping[str, Any]) -> dict[str, Any]:
        if group["adjust_lr_fn"] not in (None, "original", "match_rms_adamw"):
            raise ValueError('adjust_lr_fn must be None, "original" or "match_rms_adamw"')
        if group["ns_dtype"] not in (None, DType.bfloat16):
            raise ValueError("ns_dtype must be None or bfloat16")
        return {
            **dict(zip(("ns_a", "ns_b", "ns_c"), group["ns_coefficients"], strict=True)),
            **{name: group[name] for name in ("momentum", "nesterov", "ns_steps")},
            "epsilon": group["eps"],
            "ns_bf16": group["ns_dtype"] is not None,
            "match_adamw": group["adjust_lr_fn"] == "match_rms_adamw",
        }
