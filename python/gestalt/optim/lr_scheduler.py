"""Learning-rate schedules."""

import math
from collections.abc import Callable

from gestalt._types import warn
from gestalt.optim._optimizers import Optimizer

_PYTORCH_NAMES = {"base_lrs": "each group's `initial_lr`", "lr_lambdas": "`lr_lambda`"}


class LambdaLR:
    """Sets each group's rate to its first one times `lr_lambda(step)`.

    A schedule reads its attributes at each step, so they may be changed.
    """

    def __init__(
        self, optimizer: Optimizer, lr_lambda: Callable[[int], float], last_step: int = -1
    ) -> None:
        self.lr_lambda: Callable[..., float] = lr_lambda
        self._start(optimizer, last_step)

    def _start(self, optimizer: Optimizer, last_step: int) -> None:
        self.optimizer, self.last_step = optimizer, last_step
        self.step()

    def __setattr__(self, name: str, value: object) -> None:
        if name in _PYTORCH_NAMES and type(self).__module__ == __name__:
            warn(f"a schedule does not read `{name}`. Set {_PYTORCH_NAMES[name]}")
        super().__setattr__(name, value)

    @property
    def last_epoch(self) -> int:
        """PyTorch's name for `last_step`."""
        return self.last_step

    @last_epoch.setter
    def last_epoch(self, step: int) -> None:
        self.last_step = step

    def step(self) -> None:
        """Moves on by one step, and sets the rates."""
        self.last_step += 1
        for group in self.optimizer.param_groups:
            group["lr"] = group.setdefault("initial_lr", group["lr"]) * self.lr_lambda(
                self.last_step
            )

    def get_last_lr(self) -> list[float]:
        """The present rate of each group."""
        return [group["lr"] for group in self.optimizer.param_groups]


class StepLR(LambdaLR):
    """Multiplies each rate by `gamma` every `step_size` steps."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_step: int = -1
    ) -> None:
        self.step_size, self.gamma = step_size, gamma
        self._start(optimizer, last_step)

    def lr_lambda(self, step: int) -> float:
        """What the first rate is multiplied by at this step."""
        return self.gamma ** (step // self.step_size)


class CosineAnnealingLR(LambdaLR):
    """Lowers each rate along a half cosine, to `eta_min` at step `T_max`."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_step: int = -1
    ) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        self._start(optimizer, last_step)

    def lr_lambda(self, step: int) -> float:
        """What the first rate is multiplied by at this step."""
        peaks = {group.get("initial_lr", group["lr"]) for group in self.optimizer.param_groups}
        if self.eta_min and len(peaks) > 1:
            raise NotImplementedError("eta_min needs all groups to have one learning rate")
        floor = self.eta_min and self.eta_min / peaks.pop()
        return floor + (1 - floor) * (1 + math.cos(math.pi * step / self.T_max)) / 2
