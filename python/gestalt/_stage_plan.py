"""Which pipeline stage each module and tensor of a model is on."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gestalt._patterns import Names
from gestalt._plan_hooks import Modules
from gestalt._stages import Loan, Member, Stages
from gestalt._tensor import Tensor
from gestalt._types import Placement, Sbps
from gestalt.nn import Module


def _enclosing(name: str) -> list[str]:
    """The name itself, and those of the modules that it lies in."""
    words = name.split(".")
    return [".".join(words[:end]) for end in range(len(words), -1, -1)]


class StagePlan:
    """Without stages, everything is on the one placement."""

    def __init__(
        self,
        placement: Placement | Sequence[Placement],
        stages: Sequence[str | Sequence[str]],
        modules: Modules,
        tensors: Mapping[str, Tensor],
    ) -> None:
        self.placements = list(placement) if isinstance(placement, Sequence) else [placement]
        if len(self.placements) != max(len(stages), 1) or isinstance(stages, str):
            raise ValueError("give a list of stages, and a list with a placement for each")
        self._modules, self._tensors = modules, tensors
        self._members: dict[str, tuple[Module, int]] = {}
        self._named: list[tuple[str, int]] = []  # tensors that a stage names by themselves
        names = Names(tensors if stages else ())
        for stage, patterns in enumerate(stages):
            for pattern in [patterns] if isinstance(patterns, str) else patterns:
                self._add(pattern, stage, names)
        self._containers = {outer for name in self._members for outer in _enclosing(name)[1:]}
        self._users: dict[Tensor, set[int]] = {}
        for name, user in [*((name, self._holder(name)) for name in tensors), *self._named]:
            if user is not None:
                self._users.setdefault(tensors[name], set()).add(user)
        if stages:
            self._check()

    def _add(self, pattern: str, stage: int, names: Names) -> None:
        tensors = names.matching(pattern)
        found = self._modules.outermost(pattern, required=not tensors)
        for name, module in found.items():
            if self._members.setdefault(name, (module, stage))[1] != stage:
                raise ValueError(f"{name} is named by two stages")
        self._named += [(name, stage) for name in tensors]

    def _check(self) -> None:
        if both := self._containers & self._members.keys():
            raise ValueError(f"the stages name {min(both)!r}, and also a module inside it")
        if empty := {*range(len(self.placements))} - {s for _, s in self._members.values()}:
            raise ValueError(f"stage {min(empty)} names no module")
        for name, tensor in self._tensors.items():
            owner = name.rpartition(".")[0]
            is_called = owner not in self._containers and hasattr(self._modules[owner], "forward")
            if is_called and self._holder(name) is None and tensor not in self._users:
                raise ValueError(f"no stage names {owner}, which has parameters or buffers")

    def _holder(self, name: str) -> int | None:
        for outer in _enclosing(name) if self._members else ():
            if outer in self._members:
                return self._members[outer][1]
        return None

    def of_module(self, name: str) -> Placement:
        return self.placements[self._holder(name) or 0]

    def of_tensor(self, tensor: Tensor) -> Placement:
        return self.placements[min(self._users.get(tensor, [0]))]

    def check_recomputed(self, name: str) -> None:
        if name in self._containers:
            raise ValueError(f"{name!r} has stages inside it, so recompute its modules instead")

    def install(
        self,
        sbps: Mapping[Tensor, Sbps],
        add_hook: Callable[[Any, str, Callable[..., Any]], object],
    ) -> None:
        """A module that holds a tied weight borrows it by itself, since it may be recomputed."""
        stages = Stages(self.placements, [[] for _ in self.placements])

        def loan(name: str, stage: int | None) -> list[Loan]:
            tensor = self._tensors[name]
            is_away = stage and self.placements[stage] != self.of_tensor(tensor)
            return [Loan(tensor, self.placements[stage or 0], sbps[tensor])] if is_away else []

        for name, stage in self._named:
            stages.loans[stage] += loan(name, stage)
        for name in self._tensors:
            for each in loan(name, self._holder(name)):
                add_hook(self._modules[name.rpartition(".")[0]], "around forward", each.around)
        for name, (module, stage) in self._members.items():
            add_hook(module, "around call", Member(name, stage, stages).call)
