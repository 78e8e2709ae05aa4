"""Mixed precision."""

import weakref
from typing import Any

from gestalt import _core
from gestalt._modes import autocast
from gestalt._tensor import Tensor
from gestalt._types import Native, refuse
from gestalt.optim import Optimizer

__all__ = ["GradScaler", "autocast"]


class GradScaler(Native):
    """Scales the loss for any optimisers. The scale stays on the device, and `step` updates it."""

    def __init__(
        self,
        init_scale: float = 65536.0,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if isinstance(init_scale, str):
            raise TypeError("GradScaler takes no device, since it uses that of the loss")
        if growth_interval < 1:
            raise ValueError(f"growth_interval must be at least 1, not {growth_interval}")
        self._settings: dict[str, Any] = {
            "initial_scale": init_scale,
            "growth_factor": growth_factor,
            "backoff_factor": backoff_factor,
            "growth_interval": growth_interval,
        }
        self._enabled = enabled
        self._unscaled: weakref.WeakSet[Optimizer] = weakref.WeakSet()

    def _on_device_of(self, tensor: Tensor) -> int:
        if not self._address:
            self._address = _core.scaler_create(
                tensor.device.code, optimizer_count=len(Optimizer._yet_to_step), **self._settings
            )
            weakref.finalize(self, _core.scaler_destroy, self._address).atexit = False
        return self._address

    def _beside(self, optimizer: Optimizer) -> int:
        return self._on_device_of(optimizer._parameters()[0])

    def scale(self, outputs: Tensor) -> Tensor:
        """The loss times the scale, to call `backward` on."""
        if not self._enabled:
            return outputs
        return _core.scaler_scale(self._on_device_of(outputs), outputs)

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divides the gradients by the scale now, so that they can be read or clipped."""
        if self._enabled:
            _core.scaler_unscale(self._beside(optimizer), optimizer._prepare())
            optimizer._scaler = self
            self._unscaled.add(optimizer)

    def step(self, optimizer: Optimizer) -> None:
        """Every rank skips the update if a gradient overflowed on any of them."""
        optimizer._scaler = self if self._enabled else None
        try:
            optimizer.step()
        finally:
            optimizer._scaler = None

    def update(self, new_scale: float | None = None) -> None:
        """Ends an iteration, as in PyTorch. `step` has already updated the scale."""
        refuse("GradScaler.update", new_scale=new_scale is not None)
        if self._address:
            _core.scaler_update(self._address)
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

    def is_enabled(self) -> bool:
        """Whether the scaler was made with `enabled`."""
        return self._enabled
