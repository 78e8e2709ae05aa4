"""Learning-rate schedules.

Each sets a group's rate from its first one and the step. It reads its own attributes at every step,
so they may be changed. `last_epoch` is PyTorch's name for `last_step`.
"""

import inspect
import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

from gestalt._tensor import Tensor
from gestalt._types import warn
from gestalt.optim._flat import as_tensor, as_value, is_numeric
from gestalt.optim._optimizer import Optimizer

_Factor: TypeAlias = Callable[[int], float]
_PerGroup: TypeAlias = float | Sequence[float]

_PYTORCH_NAMES = {"base_lrs": "each group's `initial_lr`", "lr_lambdas": "`lr_lambda`"}


def _require(holds: object, message: str) -> None:
    if not holds:
        raise ValueError(message)


def _one_of(name: str, value: str, *choices: str) -> str:
    _require(value in choices, f"{name} must be one of {choices}, not {value!r}")
    return value


def _per_group(optimizer: Optimizer, name: str, value: Any) -> list[Any]:
    count = len(optimizer.param_groups)
    values = list(value) if isinstance(value, list | tuple) else [value] * count
    _require(len(values) == count, f"{name} has {len(values)} entries for {count} groups")
    return values


def _half_cosine(progress: float) -> float:
    return (1 + math.cos(math.pi * progress)) / 2


def _between(start: float, end: float, progress: float) -> float:
    return start + (end - start) * progress


class LRScheduler:
    """The base of all schedules.

    A subclass defines PyTorch's `get_lr(self)`, which gives a rate for each group, or OneFlow's
    `get_lr(self, base_lr, step)`, which gives one.
    """

    last_step: Any  # CosineAnnealingWarmRestarts takes fractions
    _last_lr: list[float]

    def __init__(self, optimizer: Optimizer, last_step: int = -1, *, last_epoch: int = -1) -> None:
        self._start(optimizer, max(last_step, last_epoch))

    def _start(self, optimizer: Optimizer, last_step: int) -> None:
        if not hasattr(optimizer, "param_groups"):
            raise TypeError(f"a schedule needs an optimiser, not a {type(optimizer).__name__}")
        self.optimizer, self.last_step = optimizer, last_step
        self.step()

    def __setattr__(self, name: str, value: object) -> None:
        if name in _PYTORCH_NAMES and type(self).__module__ == __name__:
            warn(f"a schedule does not read `{name}`. Set {_PYTORCH_NAMES[name]}")
        super().__setattr__(name, value)

    def __getattr__(self, name: str) -> Any:
        if name != "base_lrs":  # it is no property, so that a subclass may keep its own
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return tuple(self._first_rates())

    def _first_rates(self) -> list[float]:
        return [g.setdefault("initial_lr", g["lr"]) for g in self.optimizer.param_groups]

    @property
    def last_epoch(self) -> int:
        """PyTorch's name for `last_step`."""
        return self.last_step  # type: ignore[no-any-return]

    @last_epoch.setter
    def last_epoch(self, step: int) -> None:
        self.last_step = step

    @property
    def _step_count(self) -> int:
        return self.last_epoch + 1

    def _rate(self, first: float, step: int) -> float:
        raise NotImplementedError(f"{type(self).__name__} must define `get_lr`")

    def get_lr(self) -> list[float]:
        """The rate that each group should have at `last_step`."""
        return [self._rate(first, self.last_step) for first in self._first_rates()]

    def _set(self, rates: Iterable[float], key: str = "lr") -> None:
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            group[key] = rate

    def step(self, epoch: float | None = None) -> None:
        """Moves on by one step, or to `epoch`, and sets the rates."""
        self.last_step = self.last_step + 1 if epoch is None else epoch
        firsts = self._first_rates()
        get_lr: Callable[..., Any] = self.get_lr
        if len(inspect.signature(get_lr).parameters) == 2:
            self._last_lr = [get_lr(first, self.last_step) for first in firsts]
        else:
            self._last_lr = list(get_lr())
        self._set(self._last_lr)
        self._set_momenta()

    def _set_momenta(self) -> None:
        pass

    def get_last_lr(self) -> list[float]:
        """The present rate of each group."""
        return [group["lr"] for group in self.optimizer.param_groups]

    def _parts(self) -> Sequence["LRScheduler"]:
        return ()

    def _entries(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if is_numeric(value)}
        own.pop("last_step")
        rates = {"base_lrs": self.base_lrs, "_last_lr": getattr(self, "_last_lr", ())}
        if len(rates["_last_lr"]) != len(self.optimizer.param_groups):
            rates["_last_lr"] = self.get_last_lr()
        own |= {name: [*map(float, values)] for name, values in rates.items()}
        for index, part in enumerate(self._parts()):
            own |= {f"{index}.{name}": value for name, value in part._entries().items()}
        return own | {"last_epoch": self.last_step}

    def state_dict(self) -> dict[str, Tensor]:
        """The rates, and each attribute that is a number or a list of numbers.

        They are local tensors, so that `save` takes them. Functions and texts are left out.
        """
        entries = self._entries() | {"rates": [*map(float, self.get_last_lr())]}
        return {name: as_tensor(value) for name, value in entries.items()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Takes what `state_dict` gave, and sets the optimiser's rates as they were then."""
        state = {name: as_value(value) for name, value in state_dict.items()}
        rates = state.pop("rates", ())
        missing = sorted(self._entries().keys() - state.keys())
        _require(not missing, f"the state is that of another schedule: it lacks {missing}")
        count = len(self.optimizer.param_groups)
        _require(len(rates) == count, f"the state has rates for {len(rates)} groups, not {count}")
        self._load(state)
        self._set(rates)
        self._set_momenta()

    def _load(self, state: Mapping[str, Any]) -> None:
        for index, part in enumerate(self._parts()):
            prefix = f"{index}."
            part._load(
                {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}
            )
        for name, value in state.items():
            if name == "base_lrs" and name not in vars(self):
                self._set(value, "initial_lr")
            elif "." not in name:
                setattr(self, name, value)


_LRScheduler = LRScheduler


class LambdaLR(LRScheduler):
    """Sets each group's rate to its first one times `lr_lambda(step)`.

    A list gives each group a function of its own.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: _Factor | Sequence[_Factor],
        last_step: int = -1,
        *,
        last_epoch: int = -1,
    ) -> None:
        self.lr_lambda: Any = lr_lambda
        self._start(optimizer, max(last_step, last_epoch))

    def get_lr(self) -> list[float]:
        """The rate that each group should have at `last_step`."""
        factors = _per_group(self.optimizer, "lr_lambda", self.lr_lambda)
        pairs = zip(self._first_rates(), factors, strict=True)
        return [first * factor(self.last_step) for first, factor in pairs]


class MultiplicativeLR(LambdaLR):
    """Multiplies each rate by `lr_lambda(step)` at every step after the first."""

    _reached = 0
    _products: Sequence[float] = ()

    def get_lr(self) -> list[float]:
        """The rate that each group should have at `last_step`."""
        factors = _per_group(self.optimizer, "lr_lambda", self.lr_lambda)
        if self._reached > self.last_step or len(self._products) != len(factors):
            self._reached, self._products = 0, [1.0] * len(factors)
        for step in range(self._reached + 1, self.last_step + 1):
            self._products = [p * f(step) for p, f in zip(self._products, factors, strict=True)]
        self._reached = self.last_step
        return [a * b for a, b in zip(self._first_rates(), self._products, strict=True)]


class StepLR(LambdaLR):
    """Multiplies each rate by `gamma` every `step_size` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        step_size: int,
        gamma: float = 0.1,
        last_step: int = -1,
        *,
        last_epoch: int = -1,
    ) -> None:
        _require(step_size > 0, f"step_size must be more than 0, not {step_size}")
        self.step_size, self.gamma = step_size, gamma
        self._start(optimizer, max(last_step, last_epoch))

    def lr_lambda(self, step: int) -> float:
        """What the first rate is multiplied by at this step."""
        return self.gamma ** (step // self.step_size)


class MultiStepLR(LRScheduler):
    """Multiplies each rate by `gamma` at each of the `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_step: int = -1,
        *,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = list(milestones), gamma
        self._start(optimizer, max(last_step, last_epoch))

    def _rate(self, first: float, step: int) -> float:
        return first * self.gamma ** sum(1 for milestone in self.milestones if milestone <= step)


class ExponentialLR(LRScheduler):
    """Multiplies each rate by `gamma` at every step."""

    def __init__(
        self, optimizer: Optimizer, gamma: float, last_step: int = -1, *, last_epoch: int = -1
    ) -> None:
        self.gamma = gamma
        self._start(optimizer, max(last_step, last_epoch))

    def _rate(self, first: float, step: int) -> float:
        return first * self.gamma**step


class ConstantLR(LRScheduler):
    """Multiplies each rate by `factor` for the first `total_iters` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_step: int = -1,
        *,
        last_epoch: int = -1,
    ) -> None:
        _require(0 <= factor <= 1, f"factor must be in [0, 1], not {factor}")
        self.factor, self.total_iters = factor, total_iters
        self._start(optimizer, max(last_step, last_epoch))

    def _rate(self, first: float, step: int) -> float:
        return first * self.factor if step < self.total_iters else first


class LinearLR(LRScheduler):
    """Multiplies each rate by a factor that goes in a line to `end_factor`, at `total_iters`."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_step: int = -1,
        *,
        last_epoch: int = -1,
    ) -> None:
        _require(min(start_factor, end_factor) >= 0, "the factors must be at least 0")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        self._start(optimizer, max(last_step, last_epoch))

    def _rate(self, first: float, step: int) -> float:
        progress = step / self.total_iters if step < self.total_iters else 1
        return first * _between(self.start_factor, self.end_factor, progress)


class PolynomialLR(LRScheduler):
    """Lowers each rate along a polynomial, to 0 at step `total_iters`.

    OneFlow's `decay_batch` stands for `total_iters`, and makes the last rate 1e-4 by default. With
    `cycle`, the end moves on by that many steps whenever it is passed.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        total_iters: int = 5,
        power: float = 1.0,
        last_step: int = -1,
        *,
        last_epoch: int = -1,
        decay_batch: int | None = None,
        end_learning_rate: float | None = None,
        cycle: bool = False,
    ) -> None:
        self.total_iters = total_iters if decay_batch is None else decay_batch
        _require(self.total_iters > 0, f"it needs at least one step, not {self.total_iters}")
        if end_learning_rate is None:
            end_learning_rate = 0.0 if decay_batch is None else 1e-4
        self.power, self.end_learning_rate, self.cycle = power, end_learning_rate, cycle
        self._start(optimizer, max(last_step, last_epoch))

    def _rate(self, first: float, step: int) -> float:
        end = self.total_iters * (max(1, math.ceil(step / self.total_iters)) if self.cycle else 1)
        return _between(self.end_learning_rate, first, (1 - min(step / end, 1)) ** self.power)


class CosineAnnealingLR(LambdaLR):
    """Lowers each rate along a half cosine, to `eta_min` at step `T_max`."""

    def __init__(
        self,
        optimizer: Optimizer,
        T_max: int,
        eta_min: float = 0.0,
        last_step: int = -1,
        *,
        last_epoch: int = -1,
    ) -> None:
        _require(T_max > 0, f"T_max must be more than 0, not {T_max}")
        self.T_max, self.eta_min = T_max, eta_min
        self._start(optimizer, max(last_step, last_epoch))

    def lr_lambda(self, step: int) -> float:
        """How much is left at this step of the way from `eta_min` to the first rate."""
        return _half_cosine(step / self.T_max)

    def get_lr(self) -> list[float]:
        """The rate that each group should have at `last_step`."""
        left = self.lr_lambda(self.last_step)
        return [_between(self.eta_min, first, left) for first in self._first_rates()]


class CosineDecayLR(LRScheduler):
    """Lowers each rate along a half cosine to `alpha` times itself, and leaves it there."""

    def __init__(
        self,
        optimizer: Optimizer,
        decay_steps: int,
        alpha: float = 0.0,
        last_step: int = -1,
        *,
        last_epoch: int = -1,
    ) -> None:
        _require(decay_steps > 0, f"decay_steps must be more than 0, not {decay_steps}")
        self.decay_steps, self.alpha = decay_steps, alpha
        self._start(optimizer, max(last_step, last_epoch))

    def _rate(self, first: float, step: int) -> float:
        return first * _between(self.alpha, 1, _half_cosine(min(step / self.decay_steps, 1)))


class CosineAnnealingWarmRestarts(LRScheduler):
    """Half cosines down to `eta_min`: the first of `T_0` steps, and each `T_mult` times the last.

    Each restart multiplies the peak by `decay_rate`. With a `restart_limit`, the rate stays at
    `eta_min` after that many half cosines.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_step: int = -1,
        *,
        last_epoch: int = -1,
        decay_rate: float = 1.0,
        restart_limit: int = 0,
    ) -> None:
        _require(T_0 > 0 and T_mult >= 1, "T_0 must be more than 0, and T_mult at least 1")
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        self.decay_rate, self.restart_limit = decay_rate, restart_limit
        self._start(optimizer, max(last_step, last_epoch))

    def _rate(self, first: float, step: int) -> float:
        period = self.T_0
        restarts, step = divmod(step, period) if self.T_mult == 1 else (0, step)
        while step >= period:
            restarts, step, period = restarts + 1, step - period, period * self.T_mult
        if 0 < self.restart_limit <= restarts:
            return self.eta_min
        left = self.decay_rate**restarts * _half_cosine(step / period)
        return _between(self.eta_min, first, left)


class _Cycle(LRScheduler):
    """It can also move SGD's momentum or Adam's first beta, down as the rate goes up."""

    def _begin(
        self, optimizer: Optimizer, firsts: list[float], last_step: int, momenta: list[_PerGroup]
    ) -> None:
        self.cycle_momentum = bool(momenta)
        if momenta:
            has_one = optimizer.defaults.keys() & {"momentum", "betas"}
            _require(has_one, "cycle_momentum needs an optimiser with `momentum` or `betas`")
            self.base_momentums = _per_group(optimizer, "base_momentum", momenta[0])
            self.max_momentums = _per_group(optimizer, "max_momentum", momenta[1])
        self.optimizer = optimizer
        self._set(firsts, "initial_lr")
        self._start(optimizer, last_step)

    def _height(self) -> float:
        """How far the momentum has come from its highest to its lowest."""
        raise NotImplementedError

    def _set_momenta(self) -> None:
        for index, group in enumerate(self.optimizer.param_groups if self.cycle_momentum else ()):
            value = _between(self.max_momentums[index], self.base_momentums[index], self._height())
            if "betas" in group:
                group["betas"] = value, *group["betas"][1:]
            else:
                group["momentum"] = value


class CyclicLR(_Cycle):
    """Moves each rate up from `base_lr` to `max_lr` and down again, in lines, over and over.

    The mode "triangular2" halves the height in each cycle, and "exp_range" multiplies it by `gamma`
    at each step. `scale_fn` gives the height instead, from the cycle's or the step's number.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: _PerGroup,
        max_lr: _PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: _PerGroup = 0.8,
        max_momentum: _PerGroup = 0.9,
        last_step: int = -1,
        *,
        last_epoch: int = -1,
    ) -> None:
        self.step_size_up = step_size_up
        self.step_size_down = step_size_up if step_size_down is None else step_size_down
        _require(step_size_up > 0 and self.step_size_down >= 0, "a cycle needs a step up")
        modes = [mode] if scale_fn else ["triangular", "triangular2", "exp_range"]
        self.mode, self.gamma, self.scale_fn = _one_of("mode", mode, *modes), gamma, scale_fn
        self.scale_mode = _one_of("scale_mode", scale_mode, "cycle", "iterations")
        self.max_lrs = _per_group(optimizer, "max_lr", max_lr)
        momenta = [base_momentum, max_momentum] if cycle_momentum else []
        firsts = _per_group(optimizer, "base_lr", base_lr)
        self._begin(optimizer, firsts, max(last_step, last_epoch), momenta)

    def _height(self) -> float:
        up, down = self.step_size_up, self.step_size_down
        cycles, step = divmod(self.last_epoch, up + down)
        height = step / up if step <= up else (up + down - step) / down
        if self.scale_fn:
            return height * self.scale_fn(
                cycles + 1 if self.scale_mode == "cycle" else self.last_step
            )
        if self.mode == "exp_range":
            return height * self.gamma**self.last_epoch
        return height * 0.5**cycles if self.mode == "triangular2" else height

    def get_lr(self) -> list[float]:
        """The rate that each group should have at `last_step`."""
        pairs = zip(self._first_rates(), self.max_lrs, strict=True)
        return [_between(low, high, self._height()) for low, high in pairs]


class OneCycleLR(_Cycle):
    """Raises each rate from `max_lr / div_factor` to `max_lr`, and then lowers it.

    The rise takes the share `pct_start` of the steps, and the last rate is the first divided by
    `final_div_factor`. With `three_phase`, the rate first falls back as fast as it rose.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: _PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: _PerGroup = 0.85,
        max_momentum: _PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_step: int = -1,
        *,
        last_epoch: int = -1,
    ) -> None:
        self.total_steps = total_steps or (epochs or 0) * (steps_per_epoch or 0)
        _require(self.total_steps > 0, "give total_steps, or both epochs and steps_per_epoch")
        _require(0 <= pct_start <= 1, f"pct_start must be in [0, 1], not {pct_start}")
        self.anneal_strategy = _one_of("anneal_strategy", anneal_strategy, "cos", "linear")
        self.pct_start, self.three_phase = pct_start, three_phase
        self.final_div_factor = final_div_factor
        self.max_lrs = _per_group(optimizer, "max_lr", max_lr)
        momenta = [base_momentum, max_momentum] if cycle_momentum else []
        firsts = [peak / div_factor for peak in self.max_lrs]
        self._begin(optimizer, firsts, max(last_step, last_epoch), momenta)

    def _through(self, first: float, peak: float, last: float) -> float:
        step, total = self.last_step, self.total_steps
        _require(step <= total, f"the cycle has {total} steps, and this is step {step}")
        top = self.pct_start * total - 1
        points = [
            (0, first),
            (top, peak),
            *[(2 * top, first)] * self.three_phase,
            (total - 1, last),
        ]
        phases = list(pairwise(points))
        (begin, start), (end, goal) = next((p for p in phases if step <= p[1][0]), phases[-1])
        progress = (step - begin) / (end - begin) if end != begin else 1
        if self.anneal_strategy == "cos":
            return _between(goal, start, _half_cosine(progress))
        return _between(start, goal, progress)

    def _height(self) -> float:
        return self._through(0, 1, 0)

    def get_lr(self) -> list[float]:
        """The rate that each group should have at `last_step`."""
        pairs = zip(self._first_rates(), self.max_lrs, strict=True)
        return [self._through(low, high, low / self.final_div_factor) for low, high in pairs]


class _Composite(LRScheduler):
    _schedulers: list[LRScheduler]

    def _begin(self, optimizer: Optimizer, parts: Iterable[LRScheduler], last_step: int) -> None:
        self._schedulers = list(parts)
        for part in self._schedulers:
            _require(part.optimizer is optimizer, "the schedules must all have one optimiser")
            _require(not isinstance(part, ReduceLROnPlateau), "ReduceLROnPlateau needs a metric")
        self._start(optimizer, last_step)

    def _parts(self) -> Sequence[LRScheduler]:
        return self._schedulers

    def _rates_of(self, part: LRScheduler, step: int) -> list[float]:
        """As if it ran alone: a part that multiplies the present rates finds its own."""
        firsts, own = self._first_rates(), getattr(part, "_last_lr", [])
        self._set(own + firsts[len(own) :] if step else firsts)
        part.last_step = step - 1
        part.step()
        return part.get_last_lr()

    def _set_momenta(self) -> None:
        for part in self._running():
            part._set_momenta()

    def _running(self) -> Sequence[LRScheduler]:
        return self._schedulers


class SequentialLR(_Composite):
    """Goes on to the next schedule at each of the `milestones`.

    Each counts its steps from 0, unless `interval_rescaling` is false.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_step: int = -1,
        *,
        last_epoch: int = -1,
        interval_rescaling: bool | Sequence[bool] = True,
    ) -> None:
        count = len(milestones)
        _require(len(schedulers) == count + 1, "it needs one schedule more than milestones")
        _require(list(milestones) == sorted(milestones), "the milestones must be in order")
        if isinstance(interval_rescaling, bool):
            interval_rescaling = [interval_rescaling] * count
        _require(len(interval_rescaling) == count, "give interval_rescaling for each milestone")
        self.milestones, self.interval_rescaling = list(milestones), list(interval_rescaling)
        self._begin(optimizer, schedulers, max(last_step, last_epoch))

    def _running(self) -> Sequence[LRScheduler]:
        return [self._schedulers[bisect_right(self.milestones, self.last_step)]]

    def get_lr(self) -> list[float]:
        """The rate that each group should have at `last_step`."""
        index = bisect_right(self.milestones, self.last_step)
        began = self.milestones[index - 1] if index and self.interval_rescaling[index - 1] else 0
        return self._rates_of(self._schedulers[index], self.last_step - began)


class ChainedScheduler(_Composite):
    """Multiplies each first rate by all that the schedules would multiply it by, each alone."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        _require(schedulers, "it needs at least one schedule")
        self._begin(optimizer or schedulers[0].optimizer, schedulers, -1)

    def get_lr(self) -> list[float]:
        """The rate that each group should have at `last_step`."""
        alone = [self._rates_of(part, self.last_step) for part in self._schedulers]
        return [
            first and first * math.prod(rates[index] / first for rates in alone)
            for index, first in enumerate(self._first_rates())
        ]


class WarmupLR(_Composite):
    """Starts each rate at `warmup_factor` times itself, for `warmup_iters` steps.

    The method "linear" raises it in a line, and "constant" holds it. A schedule that is given then
    takes over, and with `warmup_prefix` it counts its steps from there.
    """

    def __init__(
        self,
        scheduler_or_optimizer: LRScheduler | Optimizer,
        warmup_factor: float = 1 / 3,
        warmup_iters: int = 5,
        warmup_method: str = "linear",
        warmup_prefix: bool = False,
        last_step: int = -1,
        *,
        last_epoch: int = -1,
    ) -> None:
        self.warmup_factor, self.warmup_iters = warmup_factor, warmup_iters
        self.warmup_method = _one_of("warmup_method", warmup_method, "linear", "constant")
        self.warmup_prefix = warmup_prefix
        given, last_step = scheduler_or_optimizer, max(last_step, last_epoch)
        if isinstance(given, LRScheduler):
            self._begin(given.optimizer, [given], last_step)
        else:
            self._begin(given, [], last_step)

    def get_lr(self) -> list[float]:
        """The rate that each group should have at `last_step`."""
        step, length = self.last_step, self.warmup_iters
        firsts = after = self._first_rates()
        for part in self._schedulers:
            after = self._rates_of(part, max(step, length) - length * self.warmup_prefix)
        if step >= length:
            return after
        progress = step / length if self.warmup_method == "linear" else 0
        pairs = zip(firsts, after, strict=True)
        return [_between(first * self.warmup_factor, goal, progress) for first, goal in pairs]


class WarmUpLR(WarmupLR):
    """OneFlow's other spelling of `WarmupLR`."""


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the present rates by `factor` after more than `patience` steps with no progress.

    Progress is a metric that is better than the best by `threshold`, relative or absolute. After a
    cut, `cooldown` steps do not count. Every rank must give the same metric.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: _PerGroup = 0,
        eps: float = 1e-8,
    ) -> None:
        _require(0 <= factor < 1, f"factor must be in [0, 1), not {factor}")
        _per_group(optimizer, "min_lr", min_lr)
        self.optimizer, self.mode = optimizer, _one_of("mode", mode, "min", "max")
        self.threshold_mode = _one_of("threshold_mode", threshold_mode, "rel", "abs")
        self.factor, self.patience, self.threshold = factor, patience, threshold
        self.cooldown, self.min_lr, self.eps = cooldown, min_lr, eps
        self.best = math.inf if mode == "min" else -math.inf
        self.last_step = self.num_bad_epochs = self.cooldown_counter = 0

    def _is_progress(self, metric: float) -> bool:
        margin = self.threshold if self.mode == "max" else -self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return metric > bar if self.mode == "max" else metric < bar

    def step(self, metrics: float | Tensor) -> None:  # type: ignore[override]
        """Takes the latest metric, and cuts the rates if it is time to."""
        metric = float(metrics)
        self.last_step += 1
        self.num_bad_epochs += 1
        if self._is_progress(metric):
            self.best, self.num_bad_epochs = metric, 0
        if self.cooldown_counter > 0:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs <= self.patience:
            return
        self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        floors = _per_group(self.optimizer, "min_lr", self.min_lr)
        for group, floor in zip(self.optimizer.param_groups, floors, strict=True):
            lower = max(float(group["lr"]) * self.factor, floor)
            if float(group["lr"]) - lower > self.eps:
                group["lr"] = lower
