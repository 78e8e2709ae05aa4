"""Runs a model whose plan names pipeline stages, with no change to its code.

A stage calls the model's `forward` from its start. The modules of earlier stages are not run, and
give stand-ins for their results. At the stage's first module the arguments become what the stage
before sent, and the first module of the next stage ends the call.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn

from gestalt import _core
from gestalt._nests import map_tensors, tensors_in
from gestalt._pipeline import lend, pipeline_step
from gestalt._tensor import Tensor
from gestalt._types import Placement, Sbps
from gestalt.amp import GradScaler
from gestalt.nn import Module
from gestalt.optim import Optimizer


@contextmanager
def _exchanged(tensor: Tensor, other: Tensor) -> Iterator[None]:
    """Every variable that holds `tensor` sees the other's value and history."""
    _core.swap(tensor, other)
    try:
        yield
    finally:
        _core.swap(tensor, other)


@dataclass
class Loan:
    """A tensor that lives on an earlier stage, as this one uses it."""

    tensor: Tensor
    placement: Placement
    sbp: Sbps

    def made(self) -> AbstractContextManager[None]:
        return _exchanged(self.tensor, lend(self.tensor, self.placement, self.sbp))

    def around(self, forward: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            with self.made():
                return forward(*arguments, **keywords)

        return call


@dataclass
class Stages:
    placements: list[Placement]
    loans: list[list[Loan]]


@dataclass
class Member:
    """A module that a plan has put on a stage."""

    name: str
    stage: int
    stages: Stages
    fetches_constants: bool = False  # from earlier stages, outside the schedule

    def is_foreign(self, tensor: Tensor) -> bool:
        return tensor.is_global and tensor.placement != self.stages.placements[self.stage]

    def call(self, run: Callable[..., Any], *given: Any) -> Any:
        if _Pass.running:
            return _Pass.running.call(self, run, given)
        home = self.stages.placements[self.stage]

        def moved(tensor: Tensor) -> Tensor:
            return tensor.to_global(home, tensor.sbp) if self.is_foreign(tensor) else tensor

        return run(*map_tensors(moved, given))


class _StageEnds(BaseException):
    """A model's own `except Exception` lets it by."""


def _refuse_shortcut(gradient: Tensor) -> NoReturn:
    raise RuntimeError(
        "a stage uses a tensor of an earlier one, which is no argument of its first module"
    )


def _stand_in(result: Tensor) -> Tensor:
    if not result.requires_grad:
        return result.detach()
    leaf = result.detach().requires_grad_()
    leaf.register_hook(_refuse_shortcut)
    return leaf


class _Pass:
    """One stage's forward pass on one micro-batch.

    The micro-batch's `record` has what the earlier stages received and what their modules gave.
    """

    running: ClassVar[_Pass | None] = None

    def __init__(
        self, stages: Stages, stage: int, inputs: Sequence[Tensor | None], record: list[Any]
    ) -> None:
        self.stages, self.stage, self.inputs = stages, stage, inputs
        self.record, self.earlier = record, iter(record)
        self.reached = 0  # the stage whose part of the model's code is running
        self.arguments, self.loans = ExitStack(), ExitStack()
        self.partners: dict[int, Tensor] = {}
        self.fetched: dict[Tensor, Tensor] = {}
        self.random = None if Optimizer._is_in_graph else _core.get_rng_state()

    def _note(self, values: Any) -> None:
        if self.stage < len(self.stages.placements) - 1:
            self.record.append(map_tensors(_stand_in, values))

    def _recall(self) -> Any:
        return map_tensors(Tensor.clone, next(self.earlier))

    def _enter_next_stage(self, given: Any) -> None:
        self.reached += 1
        if self.reached < self.stage:
            inputs = self._recall()
        else:
            self._note(self.inputs)
            inputs = map_tensors(lambda t: t.clone() if t.requires_grad else t, self.inputs)
            if self.random and self.random != _core.get_rng_state():
                _core.set_rng_state(*self.random)  # the earlier stages have counted these draws
        self.loans.close()
        for tensor, sent in zip(_distinct(given), inputs, strict=False):
            if sent is not None:
                self.partners[id(tensor)] = sent
                self.arguments.enter_context(_exchanged(tensor, sent))
        for loan in self.stages.loans[self.reached]:
            self.loans.enter_context(loan.made())

    def _end(self, given: Any) -> NoReturn:
        """Once the exchanges are undone, it is the partners that have this stage's values."""
        home = self.stages.placements[self.stage]
        raise _StageEnds(
            *(
                self.partners.get(id(t), t) if t.is_global and t.placement == home else None
                for t in _distinct(given)
            )
        )

    def _fetched(self, member: Member, tensor: Tensor) -> Tensor:
        if tensor.requires_grad or not member.is_foreign(tensor):
            return tensor
        if tensor not in self.fetched:
            self.fetched[tensor] = tensor.to_global(self.stages.placements[self.stage], tensor.sbp)
        return self.fetched[tensor]

    def call(self, member: Member, run: Callable[..., Any], given: Any) -> Any:
        if member.stage == self.reached + 1:
            if self.reached == self.stage:
                self._end(given)
            self._enter_next_stage(given)
        if member.stage != self.reached:
            raise RuntimeError(
                f"{member.name} is on stage {member.stage}, but is called on stage {self.reached}. "
                "The model must call the stages in their order"
            )
        if self.reached < self.stage:
            return self._recall()
        if member.fetches_constants:
            given = map_tensors(functools.partial(self._fetched, member), given)
        if any(map(member.is_foreign, tensors_in(given))):
            raise RuntimeError(
                f"{member.name} is given a tensor that is not on its stage, {member.stage}. Only "
                "the arguments of a stage's first module travel to it"
            )
        result = run(*given)
        self._note(result)
        return result


def _distinct(nest: Any) -> list[Tensor]:
    return list({id(tensor): tensor for tensor in tensors_in(nest)}.values())


def run_pipeline(
    model: Module,
    micro_batches: Sequence[Tensor | Sequence[Any]],
    loss: Callable[[Any, int], Tensor] | None = None,
    *,
    schedule: str = "1f1b",
    target_counts: Tensor | None = None,
    scaler: GradScaler | None = None,
) -> Tensor:
    """`pipeline_step`, for a model to which `parallelize` has given `stages`.

    Each micro-batch is the model's arguments, and each tensor among them is on the stage that first
    uses it. The model gives the micro-batch's mean loss, or else `loss(output, micro_batch)` does,
    from the model's output and the micro-batch's number.
    """
    members = [hook.function for hook, _, _ in model._hooks_inside("around call")]
    if not members:
        raise ValueError("run_pipeline needs a model that parallelize has given stages")
    stages: Stages = members[0].__self__.stages  # type: ignore[attr-defined]

    def call(number: int) -> Any:
        arguments = micro_batches[number]
        return model(arguments) if isinstance(arguments, Tensor) else model(*arguments)

    return pipeline_step(
        by_stages(stages, call, loss or (lambda output, _: output)),
        stages.placements,
        len(micro_batches),
        schedule=schedule,
        target_counts=target_counts,
        scaler=scaler,
    )


def by_stages(
    stages: Stages, call: Callable[[int], Any], loss: Callable[[Any, int], Tensor]
) -> Callable[..., Any]:
    """The `forward` of `pipeline_step`, from a call of the whole model on a micro-batch."""
    last = len(stages.placements) - 1
    records: dict[int, list[Any]] = {}

    def forward(stage: int, number: int, *inputs: Tensor | None) -> Any:
        record = records.setdefault(number, []) if stage < last else records.pop(number, [])
        _Pass.running = running = _Pass(stages, stage, inputs, record)
        try:
            with running.arguments, running.loans:
                output = call(number)
                if stage < last:
                    raise RuntimeError(f"the model calls no module of stage {stage + 1}")
                return loss(output, number)
        except _StageEnds as end:
            return end.args
        finally:
            _Pass.running = None

    return forward
