"""What all optimisers share, whether the library steps them or their own Python does."""

from __future__ import annotations

import functools
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from gestalt import _core
from gestalt._tensor import Tensor, unwrapped
from gestalt._types import Native
from gestalt.optim._flat import packed, unpacked

if TYPE_CHECKING:
    from gestalt.amp import GradScaler

Parameters: TypeAlias = Iterable[Tensor | tuple[str, Tensor] | dict[str, Any]]
State: TypeAlias = dict[Tensor, dict[str, Any]]

MISMATCH = "the state is that of another optimiser, or of other parameters"


def _frozen(setting: Any) -> Any:
    """A list can change in place, which a comparison with itself would miss."""
    if isinstance(setting, list | tuple):
        return tuple(map(_frozen, setting))
    if isinstance(setting, Tensor):
        return _core.identity(setting)
    return setting if isinstance(setting, int | float | str | None) else id(setting)


def _noting(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def noted_step(self: Optimizer, *arguments: Any, **keywords: Any) -> Any:
        result = step(self, *arguments, **keywords)
        self._note_step()
        return result

    return noted_step


class Optimizer(Native):
    """The base of all optimisers. A subclass gives its `defaults`, and writes `step` with ops.

    `param_groups` holds the parameters and their settings, which may change between steps. `state`
    maps each parameter to a dictionary, for whatever the optimiser keeps about it.
    """

    _stepped: ClassVar[weakref.WeakSet[Optimizer]] = weakref.WeakSet()  # for `capture` to watch
    _yet_to_step: ClassVar[weakref.WeakSet[Optimizer]] = weakref.WeakSet()  # for a new scaler
    _is_in_graph: ClassVar[bool] = False
    _not_copied: ClassVar[tuple[str, ...]] = "_address", "_members", "_scaler", "_listed", "_state"
    _scaler: GradScaler | None = None  # for the next step alone
    _members: list[list[int]] | None = None  # each group's, as the C optimiser knows them
    _loads = 0  # how often the state's tensors have been replaced

    def __init__(
        self, params: Parameters, defaults: Mapping[str, Any] | None = None, **more: Any
    ) -> None:
        given: list[Any] = [] if isinstance(unwrapped(params), Tensor) else list(params)
        if not given:
            raise ValueError("an optimiser needs a list of parameters, or of groups")
        self.defaults = {**(defaults or {}), **more}
        self.param_groups: list[dict[str, Any]] = []
        self.state = defaultdict(dict)
        self._listed: set[Tensor] = set()
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)
        self._yet_to_step.add(self)

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if not getattr(cls.step, "__module__", "").startswith("gestalt.optim."):
            cls.step = _noting(cls.step)  # type: ignore[method-assign]

    @property
    def state(self) -> State:
        """For each parameter, a dictionary of what the optimiser keeps about it."""
        self._before_state_is_seen()
        return self._state

    @state.setter
    def state(self, state: State) -> None:
        self._before_state_is_seen()
        self._state = state

    def _before_state_is_seen(self) -> None:
        pass

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Adds parameters, at any time. Settings that the group lacks come from `defaults`."""
        given = unwrapped(param_group["params"])
        members = [given] if isinstance(given, Tensor) else list(given)
        group = {**self.defaults, **param_group, "params": members}
        if members and all(isinstance(member, tuple) for member in members):
            group["param_names"], members[:] = map(list, zip(*members, strict=True))
        members[:] = map(unwrapped, members)
        if not all(isinstance(member, Tensor) for member in members):
            raise TypeError("an optimiser's parameters must be tensors")
        if not self._listed.isdisjoint(members):  # unless their group has been removed since
            self._listed = set(self._parameters())
            if not self._listed.isdisjoint(members):
                raise ValueError("a parameter cannot be in more than one group")
        self._check(group)
        self._listed.update(members)
        self.param_groups.append(group)

    def step(self, closure: Callable[[], Tensor] | None = None) -> Tensor | None:
        """Updates the parameters from their gradients."""
        raise NotImplementedError(f"{type(self).__name__} must define `step`")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops the gradient of every parameter, or else fills those that exist with zeros."""
        for parameter in self._parameters():
            if set_to_none:
                _core.zero_grad(parameter)
            elif (gradient := parameter.grad) is not None:
                gradient.zero_()

    def state_dict(self) -> dict[str, Tensor]:
        """The state itself, flat so that `save` takes it. The settings are not part of it."""
        return dict(
            packed(f"state.{index}.{name}", value, parameter)
            for index, parameter in enumerate(self._parameters())
            for name, value in self._state.get(parameter, {}).items()
            if not self._is_library_state(parameter, name)
        )

    def load_state_dict(self, state_dict: Mapping[str, Tensor]) -> None:
        """Takes what `state_dict` gave, on any layout."""
        self._replace_state(self._unpacked(state_dict))

    def __reduce__(self) -> Any:
        """A copy makes a C optimiser of its own, for its own parameters."""
        attributes = {k: value for k, value in vars(self).items() if k not in self._not_copied}
        state = self.state_dict() if self._has_anything_to_save() else None
        return object.__new__, (type(self),), (attributes, state)

    def __setstate__(self, saved: tuple[dict[str, Any], dict[str, Tensor] | None]) -> None:
        attributes, state = saved
        vars(self).update(attributes, _state=defaultdict(dict), _listed=set())
        self._listed.update(self._parameters())
        self._yet_to_step.add(self)
        if state is not None:
            self.load_state_dict(state)

    def _has_anything_to_save(self) -> bool:
        """Asking a new optimiser for its state would put it to use."""
        return bool(self._address or self._state)

    def _unpacked(self, state_dict: Mapping[str, Tensor]) -> State:
        parameters = {f"state.{index}": each for index, each in enumerate(self._parameters())}
        state: State = defaultdict(dict)
        for key, saved in state_dict.items():
            parts = key.split(".")
            parameter = parameters.get(".".join(parts[:2]))
            if parameter is None or len(parts) < 4:
                raise ValueError(f"{MISMATCH}: it has {key!r}")
            state[parameter][".".join(parts[2:-1])] = unpacked(parts[-1], saved, parameter)
        return state

    def _replace_state(self, state: State) -> None:
        self._state.clear()
        self._state.update(state)
        self._loads += 1

    def _is_library_state(self, parameter: Tensor, name: str) -> bool:
        return False

    def _check(self, group: dict[str, Any]) -> None:
        pass

    def _parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def _note_step(self) -> None:
        self._yet_to_step.discard(self)
        self._stepped.add(self)

    def _steps_by_hand(self) -> bool:
        """Whether a scaler must unscale the gradients before `step`, and leave it out itself."""
        return True

    def _create(self) -> int:
        """Where Python does the step, this only lists the parameters for a scaler."""
        return _core.sgd(self._parameters())

    def _prepare(self) -> int:
        """Makes the C optimiser at first use, so that a model may move until then."""
        members = [[*map(_core.identity, group["params"])] for group in self.param_groups]
        if members == self._members:
            return self._address
        if self._members is None:
            self._address = self._create()
            weakref.finalize(self, _core.optimizer_destroy, self._address).atexit = False
        else:
            known = {each for group in self._members for each in group}
            added = [each for each in self._parameters() if _core.identity(each) not in known]
            kept = [each for group in members for each in group if each in known]
            if sorted(kept) != sorted(known):
                raise NotImplementedError(
                    "once an optimiser is in use, its parameters cannot be moved, removed or "
                    "listed again. Make a new optimiser"
                )
            if added:
                _core.optimizer_add(self._address, added)
        self._members = members
        return self._address

    def _before_replay(self) -> object:
        """What a graph holds as constants, since `step` read it in Python. None if nothing."""
        groups = [[(k, _frozen(v)) for k, v in group.items()] for group in self.param_groups]
        return groups, self._loads

    @staticmethod
    @contextmanager
    def _in_graph() -> Iterator[None]:
        before, Optimizer._is_in_graph = Optimizer._is_in_graph, True
        try:
            yield
        finally:
            Optimizer._is_in_graph = before
