"""What the command tells its user, which only the first rank prints."""

import argparse
import sys
from typing import Any, NoReturn

import gestalt as flow


class UsageError(Exception):
    """A mistake in the flags or the files. Every rank raises it, and one reports it."""


def is_first() -> bool:
    return flow.env.get_rank() == 0


def say(text: str) -> None:
    if is_first():
        print(text, file=sys.stderr, flush=True)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`")

    def _print_message(self, message: str, file: Any = None) -> None:
        if is_first():
            super()._print_message(message, file)
