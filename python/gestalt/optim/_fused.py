"""Keeps `param_groups` and `state` in step with a C optimiser."""

import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from gestalt import _core
from gestalt._modes import enable_grad
from gestalt._tensor import Tensor
from gestalt._types import refuse
from gestalt._writing import restore
from gestalt.optim._optimizer import MISMATCH, Optimizer


class Fused(Optimizer):
    """An optimiser whose step is the library's."""

    _state_names: ClassVar[dict[str, str]] = {}  # PyTorch's name for each of the library's
    _not_copied = *Optimizer._not_copied, "_sent", "_has_state", "_may_have_grown", "_shown"
    _sent: list[dict[str, float]]  # each group's settings, as the library has them
    _has_state = False  # it has stepped, or been loaded
    _may_have_grown = False  # a setting that needs state has changed since it was shown
    _shown: dict[Tensor, dict[str, Tensor]] | None = None  # once the program has seen `state`

    def _settings(self, group: Mapping[str, Any]) -> dict[str, Any]:
        """The group's settings other than the rate and the decay, under the library's names."""
        raise NotImplementedError

    def _check(self, group: dict[str, Any]) -> None:
        for name in "lr", "weight_decay":
            if not 0 <= group[name] < math.inf:
                raise ValueError(f"{name} must be finite and at least 0, not {group[name]}")
        refuse(type(self).__name__, differentiable=group.get("differentiable"))
        self._settings(group)

    def _prepare(self) -> int:
        members = self._members
        address = super()._prepare()
        if self._members is not members:
            self._sent = [{} for _ in self.param_groups]
        for own, sent in zip(self.param_groups, self._sent, strict=True):
            group = self.defaults | own
            settings = {"lr_factor": group["lr"], "weight_decay": group["weight_decay"]}
            for name, setting in (settings | self._settings(group)).items():
                if (value := float(setting)) != sent.get(name) and group["params"]:
                    self._check(group)
                    _core.optimizer_set(address, group["params"], name, value)
                    sent[name] = value
                    self._may_have_grown |= name in ("momentum", "amsgrad")
        self._take_assigned_state()
        return address

    def step(self, closure: Callable[[], Tensor] | None = None) -> Tensor | None:
        """Updates every parameter that has a gradient, and then drops the gradients."""
        loss = enable_grad()(closure)() if closure else None
        if self._scaler:
            _core.scaler_step(self._scaler._beside(self), self._prepare())
        else:
            _core.optimizer_step(self._prepare())
        self._scaler = None
        self._has_state = True
        self._note_step()
        self._show_state()
        return loss

    def _has_own_step(self) -> bool:
        return type(self).step is not Fused.step

    def _steps_by_hand(self) -> bool:
        """A graph cannot wait for the device, so there the library's step does the skipping."""
        return self._has_own_step() and not (self._is_in_graph and self._has_state)

    def _before_replay(self) -> object:
        self._prepare()
        return super()._before_replay() if self._has_own_step() else None

    def _state_of(self, parameter: Tensor) -> dict[str, Tensor]:
        found = {
            name: _core.optimizer_state(self._address, parameter, name)
            for name in ("step", *self._state_names)
        }
        own = {name: state for name, state in found.items() if state is not None}
        for state in own.values():
            state._is_borrowed = True
        return own

    def _before_state_is_seen(self) -> None:
        if self._shown is None and hasattr(self, "_state"):
            self._shown = {}
            self._show_state()

    def _show_state(self) -> None:
        """Puts the library's tensors into `state`. It costs nothing until the program looks."""
        if self._shown is None or not self._has_state or self._is_in_graph:
            return
        for parameter in self._parameters():
            shown = self._shown.setdefault(parameter, {})
            if shown and not self._may_have_grown:
                continue
            for name, state in self._state_of(parameter).items():
                if (key := self._state_names.get(name, name)) not in shown:
                    shown[key] = state
                    self._state.setdefault(parameter, {}).setdefault(key, state)
        self._may_have_grown = False

    def _take_assigned_state(self) -> None:
        """An entry that the program replaced is copied in, and one that it removed starts anew."""
        for parameter, shown in (self._shown or {}).items():
            for key, state in shown.items():
                entries = self._state.setdefault(parameter, {})
                if (given := entries.get(key)) is state:
                    continue
                if isinstance(given, Tensor):
                    restore(state, given)
                else:
                    state.fill_(given or 0)
                entries[key] = state

    def _is_library_state(self, parameter: Tensor, name: str) -> bool:
        return name in (self._shown or {}).get(parameter, ())

    def _library_state(self) -> dict[str, Tensor]:
        self._prepare()
        return {
            f"{index}.{name}": state
            for index, parameter in enumerate(self._parameters())
            for name, state in self._state_of(parameter).items()
        }

    def state_dict(self) -> dict[str, Tensor]:
        """The state itself, flat so that `save` takes it. The settings are not part of it."""
        return self._library_state() | super().state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Tensor]) -> None:
        """Takes what `state_dict` gave, on any layout, whatever was frozen then or is now.

        A parameter that had no state then starts afresh.
        """
        extra = self._unpacked({k: t for k, t in state_dict.items() if k.startswith("state.")})
        state_dict = {k: t for k, t in state_dict.items() if not k.startswith("state.")}
        # The library makes no state for a frozen parameter.
        thawed = [
            parameter.requires_grad_(True)
            for index, parameter in enumerate(self._parameters())
            if f"{index}.step" in state_dict and not parameter.requires_grad
        ]
        try:
            own = self._library_state()
        finally:
            for parameter in thawed:
                parameter.requires_grad_(False)
        saved = {name.partition(".")[0] for name in state_dict}
        needed = {k: t.shape for k, t in own.items() if not saved or k.partition(".")[0] in saved}
        if needed != {k: t.shape for k, t in state_dict.items()}:
            raise ValueError(MISMATCH)
        for name, state in own.items():
            if name in state_dict:
                restore(state, state_dict[name])
            else:
                state.zero_()
        self._replace_state(extra)
        # A subclass that keeps a count of its own has never used the library's step.
        self._has_state = not any("step" in entries for entries in extra.values())
        if self._shown is not None:
            self._shown = {}
            self._show_state()
