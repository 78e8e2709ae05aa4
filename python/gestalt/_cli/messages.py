"""What only the first rank does: talking to the user, and reading the user's files."""

import argparse
import os
import pickle
import sys
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, cast

import numpy

import gestalt as flow

Result = TypeVar("Result")


class UsageError(Exception):
    """A mistake in the flags or the files. Every rank raises it, and one reports it."""


def is_played() -> bool:
    """Whether this process only plays one rank of a job, whose results are then not real."""
    return any(os.environ.get(name) for name in ("GESTALT_DRY_RUN", "GESTALT_REHEARSE"))


def is_first() -> bool:
    return flow.env.get_rank() == 0 or is_played()


def say(text: str) -> None:
    if is_first():
        print(text, file=sys.stderr, flush=True)


def cause(error: BaseException) -> str:
    """The first line of another library's error."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def from_first(function: Callable[[], Result]) -> Result:
    """The first rank calls the function. Every rank gets its result, or its UsageError."""
    if flow.env.get_world_size() == 1 or is_played():
        return function()
    try:
        outcome: object = function() if is_first() else None
    except UsageError as error:
        outcome = error
    sent = numpy.frombuffer(pickle.dumps(outcome), numpy.uint8)
    flow.comm.broadcast(size := flow.tensor([len(sent)], device="cpu"), 0)
    received = flow.from_numpy(sent.copy() if is_first() else numpy.empty(int(size), numpy.uint8))
    flow.comm.broadcast(received, 0)
    outcome = pickle.loads(received.numpy().tobytes())
    if isinstance(outcome, UsageError):
        raise outcome
    return cast(Result, outcome)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`")

    def _print_message(self, message: str, file: Any = None) -> None:
        if is_first():
            super()._print_message(message, file)
