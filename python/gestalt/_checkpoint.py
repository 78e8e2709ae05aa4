"""Saving a whole training run in the background, and resuming it."""

import os
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol, Self

from gestalt import _core
from gestalt._files import Path, _opened
from gestalt._tensor import Tensor, as_stored
from gestalt._types import Native, dtype_code, layout
from gestalt.nn import Module
from gestalt.optim._flat import as_tensor, is_numeric

_PROGRESS = ""  # no other part can have this name


class Stateful(Protocol):
    def state_dict(self) -> dict[str, Tensor]: ...
    def load_state_dict(self, state_dict: Mapping[str, Tensor], /) -> object: ...


def _is_own_state(part: Stateful, state: Mapping[str, Tensor]) -> bool:
    """Whether writing to these tensors is all that loading them takes."""
    return isinstance(part, Module) and {*state.values()} <= {*part._named_tensors().values()}


class Checkpoint(Native):
    """A folder that holds the latest saves of a run, which can resume on any other layout.

    Each of `parts` has a state_dict, as a model, an optimiser, a schedule and a scaler do.
    The random state is always saved. Every rank makes every call.
    """

    def __init__(self, folder: Path, parts: Mapping[str, Stateful], *, keep: int = 1) -> None:
        for name, part in parts.items():
            if not name.isidentifier() or not hasattr(part, "load_state_dict"):
                raise TypeError(f"{name!r} must be a plain word, for something with a state_dict")
        if keep < 1:
            raise ValueError(f"keep must be at least 1, not {keep}")
        self._folder, self._parts = folder, dict(parts)
        self._address = _core.checkpoint_open(os.fsencode(folder))
        _core.checkpoint_keep(self._address, keep)

    def _open_address(self) -> int:
        if not self._address:
            raise ValueError("the checkpoint has been closed")
        return self._address

    @contextmanager
    def _listing(self, states: Mapping[str, Mapping[str, Tensor]]) -> Iterator[int]:
        address = self._open_address()
        try:
            for part, state in states.items():
                for name, tensor in state.items():
                    _core.checkpoint_add_tensor(address, f"{part}.{name}", as_stored(tensor))
            yield address
        finally:
            _core.checkpoint_clear(address)

    def save(self, progress: Mapping[str, Any] | None = None) -> None:
        """Copies the parts to host memory, and starts writing them. Training can go on at once.

        `progress` has numbers for `restore` to give back, such as the step. The save counts once
        `poll`, `wait`, `close`, the next `save` or the end of the program finds it written.
        """
        progress = progress or {}
        if wrong := [name for name, value in progress.items() if not is_numeric(value)]:
            raise TypeError(f"{wrong[0]} must be a number, or a list of numbers")
        states = {name: part.state_dict() for name, part in self._parts.items()}
        states[_PROGRESS] = {name: as_tensor(value) for name, value in progress.items()}
        with self._listing(states) as address:
            _core.checkpoint_save(address)

    def _targets(self) -> dict[str, dict[str, Tensor]]:
        """A module's own tensors, and for the rest whatever was saved, in place where that pays."""
        own = {name: part.state_dict() for name, part in self._parts.items()}
        own[_PROGRESS] = {}
        modules = {name for name, part in self._parts.items() if isinstance(part, Module)}
        targets = {name: state if name in modules else {} for name, state in own.items()}
        on_host = layout(None, None, "cpu")
        with _opened(self._folder, False) as weights:
            for index in range(_core.weights_count(weights)):
                stored = _core.weights_name(weights, index)
                part, _, name = stored.partition(".")
                if part in modules or part not in own:
                    continue
                target = own[part].get(name)
                if target is None or (as_stored(target).is_local and not target.is_cuda):
                    target = _core.weights_read(weights, stored, dtype_code(None), on_host)
                targets[part][name] = target
        return targets

    def _stored_names(self, part: str) -> set[str]:
        """Of that part's tensors in the latest save, if there is one."""
        if not _core.checkpoint_exists(self._open_address()):
            return set()
        with _opened(self._folder, False) as weights:
            names = [_core.weights_name(weights, i) for i in range(_core.weights_count(weights))]
        return {name.partition(".")[2] for name in names if name.startswith(f"{part}.")}

    def restore(self) -> dict[str, Any] | None:
        """Sets every part from the latest save, and gives its numbers. With no save, gives None."""
        self.wait()
        if not _core.checkpoint_exists(self._address):
            return None
        targets = self._targets()
        with self._listing(targets) as address:
            _core.checkpoint_restore(address)
        for name, part in self._parts.items():
            if not _is_own_state(part, targets[name]):
                part.load_state_dict(targets[name])
        return {name: value.tolist() for name, value in targets[_PROGRESS].items()}

    def poll(self) -> None:
        """Call this every step. It completes a save that has been written, and never waits."""
        _core.checkpoint_poll(self._open_address())

    def wait(self) -> None:
        """Returns when the last save is on the disk."""
        _core.checkpoint_wait(self._open_address())

    def close(self) -> None:
        """Waits for the last save, and lets another job save to the folder."""
        address, self._address = self._address, 0
        _core.checkpoint_close(address)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        if kind is None or _core.world_size() == 1:  # a rank that has failed must not wait
            self.close()


def catch_stop_signals() -> None:
    """From now on SIGUSR1 and SIGTERM do not end the process, but make `stop_requested` true.

    So does Ctrl-C, in place of KeyboardInterrupt, unless the program has a handler of its own.
    Pressed again after a second or more, it ends the process.
    """
    is_pythons = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if is_pythons and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # the library takes over only from that
    _core.catch_stop_signals()


def stop_requested() -> bool:
    """Whether any rank has caught a signal since the last call. Every rank must ask."""
    return _core.stop_requested()
