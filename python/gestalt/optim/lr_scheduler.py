"""Learning-rate schedules."""

import math
from collections.abc import Callable

from gestalt.optim._optimizers import Optimizer


class LambdaLR:
    """Sets each group's rate to its first one times `lr_lambda(step)`."""

    def __init__(
        self, optimizer: Optimizer, lr_lambda: Callable[[int], float], last_step: int = -1
    ) -> None:
        self.optimizer, self.lr_lambda, self.last_step = optimizer, lr_lambda, last_step
        self.step()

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
        super().__init__(optimizer, lambda step: gamma ** (step // step_size), last_step)


class CosineAnnealingLR(LambdaLR):
    """Lowers each rate along a half cosine, to `eta_min` at step `T_max`."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_step: int = -1
    ) -> None:
        peaks = {group.get("initial_lr", group["lr"]) for group in optimizer.param_groups}
        if eta_min and len(peaks) > 1:
            raise NotImplementedError("eta_min needs all groups to have one learning rate")
        floor = eta_min and eta_min / peaks.pop()

        def factor(step: int) -> float:
            return floor + (1 - floor) * (1 + math.cos(math.pi * step / T_max)) / 2

        super().__init__(optimizer, factor, last_step)
