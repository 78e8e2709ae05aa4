"""Mixed precision."""

import weakref
from collections.abc import Mapping
from typing import Any, TypeVar

from gestalt import _core
from gestalt._autocast import autocast
from gestalt._nests import map_tensors
from gestalt._tensor import Tensor
from gestalt._types import Device, Native
from gestalt.optim import Optimizer
from gestalt.optim._flat import as_tensor, as_value

__all__ = ["GradScaler", "autocast"]

Losses = TypeVar("Losses")
_GROWTH = "growth_factor", "backoff_factor", "growth_interval"


class GradScaler(Native):
    """Scales the loss for any optimisers. The scale stays on the device, and `step` updates it."""

    def __init__(self, *arguments: Any, device: str | None = None, **options: Any) -> None:
        """Takes `init_scale`, `growth_factor`, `backoff_factor`, `growth_interval` and `enabled`.

        A device may come first, as in PyTorch. It changes nothing: the scale lies beside the loss.
        """
        if arguments and isinstance(arguments[0], str):
            device, arguments = arguments[0], arguments[1:]
        if device is not None:
            Device(device.partition(":")[0])
        self._start(*arguments, **options)

    def _start(
        self,
        init_scale: float = 65536.0,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if growth_interval < 1:
            raise ValueError(f"growth_interval must be at least 1, not {growth_interval}")
        self._settings: dict[str, Any] = {
            "initial_scale": init_scale,
            "growth_factor": growth_factor,
            "backoff_factor": backoff_factor,
            "growth_interval": growth_interval,
        }
        self._enabled = enabled
        self._first_clean_steps = 0
        self._unscaled: weakref.WeakSet[Optimizer] = weakref.WeakSet()

    def _on_device_of(self, tensor: Tensor) -> int:
        if not self._address:
            self._address = _core.scaler_create(
                tensor.device.code, optimizer_count=len(Optimizer._yet_to_step), **self._settings
            )
            weakref.finalize(self, _core.scaler_destroy, self._address).atexit = False
            if self._first_clean_steps:
                _core.scaler_restore(self._address, self._first_clean_steps)
        return self._address

    def _beside(self, optimizer: Optimizer) -> int:
        return self._on_device_of(optimizer._parameters()[0])

    def scale(self, outputs: Losses) -> Losses:
        """The loss, or each of a list of them, times the scale, to call `backward` on."""
        if not self._enabled:
            return outputs
        if not isinstance(outputs, Tensor | list | tuple):
            raise TypeError(f"scale takes a tensor or a list of them, not {type(outputs).__name__}")
        scaled: Losses = map_tensors(
            lambda loss: _core.scaler_scale(self._on_device_of(loss), loss), outputs
        )
        return scaled

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divides the gradients by the scale now, so that they can be read or clipped."""
        if self._enabled:
            _core.scaler_unscale(self._beside(optimizer), optimizer._prepare())
            optimizer._scaler = self
            self._unscaled.add(optimizer)

    def step(self, optimizer: Optimizer, *arguments: Any) -> Any:
        """Every rank skips the update if a gradient overflowed on any of them.

        For an optimiser with a `step` of its own, this waits for the device to find that out.
        """
        optimizer._scaler = self if self._enabled else None
        try:
            if self._enabled and optimizer._steps_by_hand():
                finite = _core.scaler_step_by_hand(self._beside(optimizer), optimizer._prepare())
                optimizer._scaler = None
                if not finite.item():
                    optimizer.zero_grad()
                    return None
            return optimizer.step(*arguments)
        finally:
            optimizer._scaler = None

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """Ends an iteration, as in PyTorch. `step` has already updated the scale."""
        if self._address:
            _core.scaler_update(self._address)
        if new_scale is not None and self._enabled:
            self._restore(self._clean_steps(), initial_scale=float(new_scale))
        while self._unscaled:
            self._unscaled.pop()._scaler = None

    def get_scale(self) -> float:
        """The present scale. It waits for the device."""
        if not self._enabled:
            return 1.0
        return (
            _core.scaler_value(self._address)
            if self._address
            else float(self._settings["initial_scale"])
        )

    def _clean_steps(self) -> int:
        return _core.scaler_clean_steps(self._address) if self._address else self._first_clean_steps

    def _restore(self, clean_steps: int, **settings: Any) -> None:
        if self._address:
            _core.scaler_restore(self._address, clean_steps, **settings)
        self._settings |= settings
        self._first_clean_steps = clean_steps

    def state_dict(self) -> dict[str, Tensor]:
        """PyTorch's entries, as local tensors so that `save` takes them. Empty if disabled."""
        state = {name: self._settings[name] for name in _GROWTH}
        state |= {"scale": self.get_scale(), "_growth_tracker": self._clean_steps()}
        return {name: as_tensor(value) for name, value in state.items() if self._enabled}

    def load_state_dict(self, state_dict: Mapping[str, Tensor | float]) -> None:
        """Takes what `state_dict` gave, here or in PyTorch."""
        if not self._enabled:
            return
        if missing := {"scale", "_growth_tracker", *_GROWTH} - state_dict.keys():
            raise ValueError(f"the state lacks {sorted(missing)}. Was its scaler disabled?")
        state = {name: as_value(value) for name, value in state_dict.items()}
        growth = {name: state[name] for name in _GROWTH}
        self._restore(state["_growth_tracker"], initial_scale=state["scale"], **growth)

    def __reduce__(self) -> Any:
        state = {name: as_value(saved) for name, saved in self.state_dict().items()}
        return object.__new__, (type(self),), (self._enabled, state, self._added_attributes())

    def _added_attributes(self) -> dict[str, Any]:
        own = "_address", *vars(GradScaler())
        return {name: value for name, value in vars(self).items() if name not in own}

    def __setstate__(self, saved: tuple[bool, dict[str, float], dict[str, Any]]) -> None:
        enabled, state, attributes = saved
        self._start(enabled=enabled)
        self.load_state_dict(state)
        vars(self).update(attributes)

    def is_enabled(self) -> bool:
        """Whether the scaler was made with `enabled`."""
        return self._enabled
