"""Keeps `param_groups` and the C optimiser in step."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from gestalt import _core
from gestalt._modes import enable_grad
from gestalt._tensor import Tensor
from gestalt._types import Native, refuse, warn
from gestalt._writing import restore

if TYPE_CHECKING:
    from gestalt.amp import GradScaler

Parameters: TypeAlias = Iterable[Tensor | dict[str, Any]]

# PyTorch's other settings, with the value that is supported. A program may put them into a group.
_FIXED = {"dampening": 0, "maximize": False, "amsgrad": False, "do_bias_correction": True}


def _value_of(setting: Any) -> Any:
    """A list or a tensor can change in place, which a comparison with itself would miss."""
    if isinstance(setting, list | tuple):
        return tuple(map(_value_of, setting))
    return setting.item() if isinstance(setting, Tensor) else setting


class Optimizer(Native):
    """Groups may differ in `lr` and `weight_decay`. After the first step only the rates may change,
    and all by the same factor."""

    _stepped: ClassVar[weakref.WeakSet[Optimizer]] = weakref.WeakSet()  # for `capture` to watch
    _yet_to_step: ClassVar[weakref.WeakSet[Optimizer]] = weakref.WeakSet()  # for a new scaler
    _state_names: tuple[str, ...] = ()

    def __init__(self, params: Parameters, **defaults: Any) -> None:
        given: list[Any] = list(params)
        if not given or isinstance(params, Tensor):
            raise ValueError("an optimiser needs a list of parameters, or of groups")
        self.defaults = defaults
        self.param_groups: list[dict[str, Any]] = []
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            if unknown := group.keys() - {"params", *defaults}:
                raise NotImplementedError(f"a parameter group does not support {sorted(unknown)}")
            members = group["params"]
            members = [members] if isinstance(members, Tensor) else list(members)
            self.param_groups.append({**defaults, **group, "params": members})
        self._check_groups()
        self._fixed: list[Any] = []
        self._factors: list[float] = []
        self._lr = math.nan
        self._scaler: GradScaler | None = None  # for the next step alone
        self._yet_to_step.add(self)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "state" and self._address:
            warn("assigning `state` does not change an optimiser's state. Use load_state_dict")
        super().__setattr__(name, value)

    def _check_groups(self) -> None:
        shared = self._settings("lr", "weight_decay")
        if shared.count(shared[0]) != len(shared):
            raise NotImplementedError("groups may differ only in lr and weight_decay")
        for group in self.param_groups:
            for name in "lr", "weight_decay":
                if not 0 <= group[name] < math.inf:
                    raise ValueError(f"{name} must be finite and at least 0, not {group[name]}")

    def _create(self, settings: dict[str, Any]) -> int:
        raise NotImplementedError("the optimisers are SGD, Adam and AdamW")

    def _parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def _settings(self, *but: str) -> list[list[Any]]:
        return [
            [_value_of(group[name]) for name in self.defaults if name not in but]
            for group in self.param_groups
        ]

    def _prepare(self) -> int:
        """Makes the C optimiser at first use, so that a model may move until then."""
        rates = [float(group["lr"]) for group in self.param_groups]
        for group in self.param_groups:
            for name in group.keys() & _FIXED.keys():
                refuse(type(self).__name__, **{name: group[name] != _FIXED[name]})
        fixed = [self._settings("lr"), [*map(_core.identity, self._parameters())]]
        if not self._address:
            self._check_groups()
            peaks = [float(group.get("initial_lr", group["lr"])) for group in self.param_groups]
            self._factors = [peak / max(peaks) if max(peaks) else 1.0 for peak in peaks]
            self._address, self._fixed = self._create(self.param_groups[0]), fixed
            weakref.finalize(self, _core.optimizer_destroy, self._address).atexit = False
            for group, factor in zip(self.param_groups, self._factors, strict=True):
                _core.optimizer_group(
                    self._address,
                    group["params"],
                    lr_factor=factor,
                    weight_decay=group["weight_decay"],
                )
        lr = max(rates)
        in_proportion = map(math.isclose, rates, (lr * factor for factor in self._factors))
        if fixed != self._fixed or not all(in_proportion):
            raise NotImplementedError(
                "once an optimiser is in use, its parameters cannot be moved, and only its "
                "learning rates can change, all by one factor. Make a new optimiser"
            )
        if lr != self._lr:
            _core.optimizer_set_lr(self._address, lr)
            self._lr = lr
        return self._address

    def step(self, closure: Callable[[], Tensor] | None = None) -> Tensor | None:
        """Updates every parameter that has a gradient, and then drops the gradients."""
        loss = enable_grad()(closure)() if closure else None
        if self._scaler:
            _core.scaler_step(self._scaler._beside(self), self._prepare())
        else:
            _core.optimizer_step(self._prepare())
        self._scaler = None
        self._yet_to_step.discard(self)
        self._stepped.add(self)
        return loss

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops the gradient of every parameter."""
        refuse("zero_grad", set_to_none=not set_to_none)
        for parameter in self._parameters():
            _core.zero_grad(parameter)

    def state_dict(self) -> dict[str, Tensor]:
        """The state itself, flat so that `save` takes it. The settings are not part of it."""
        address = self._prepare()
        entries = {
            f"{index}.{name}": _core.optimizer_state(address, parameter, name)
            for index, parameter in enumerate(self._parameters())
            for name in ("step", *self._state_names)
        }
        own = {name: state for name, state in entries.items() if state is not None}
        for state in own.values():
            state._is_borrowed = True
        return own

    def load_state_dict(self, state_dict: Mapping[str, Tensor]) -> None:
        """Takes what `state_dict` gave, on any layout, whatever was frozen then or is now.

        A parameter that had no state then starts afresh.
        """
        # The library makes no state for a frozen parameter.
        thawed = [
            parameter.requires_grad_(True)
            for index, parameter in enumerate(self._parameters())
            if f"{index}.step" in state_dict and not parameter.requires_grad
        ]
        try:
            own = self.state_dict()
        finally:
            for parameter in thawed:
                parameter.requires_grad_(False)
        saved = {name.partition(".")[0] for name in state_dict}
        needed = {k: t.shape for k, t in own.items() if not saved or k.partition(".")[0] in saved}
        if needed != {k: t.shape for k, t in state_dict.items()}:
            raise ValueError("the state is that of another optimiser, or of other parameters")
        for name, state in own.items():
            if name in state_dict:
                restore(state, state_dict[name])
            else:
                state.zero_()


class SGD(Optimizer):
    """Stochastic gradient descent, with optional momentum."""

    _state_names = ("momentum",)

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        maximize: bool = False,
    ) -> None:
        refuse("SGD", dampening=dampening, maximize=maximize)
        super().__init__(
            params, lr=lr, momentum=momentum, weight_decay=weight_decay, nesterov=nesterov
        )

    def _create(self, settings: dict[str, Any]) -> int:
        return _core.sgd(
            self._parameters(), momentum=settings["momentum"], nesterov=settings["nesterov"]
        )


class AdamW(Optimizer):
    """Adam with decoupled weight decay. Unlike in PyTorch, there is none by default."""

    _state_names = "mean", "square"

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        do_bias_correction: bool = True,
    ) -> None:
        refuse(type(self).__name__, amsgrad=amsgrad, do_bias_correction=not do_bias_correction)
        super().__init__(params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)

    def _create(self, settings: dict[str, Any]) -> int:
        beta1, beta2 = settings["betas"]
        return _core.adamw(self._parameters(), beta1=beta1, beta2=beta2, epsilon=settings["eps"])


class Adam(AdamW):
    """AdamW without weight decay."""

    def _check_groups(self) -> None:
        if any(group["weight_decay"] for group in self.param_groups):
            raise NotImplementedError("Adam does not support weight decay. Use AdamW")
        super()._check_groups()
