"""Flags that several subcommands have, and the kinds of their values."""

import argparse
import math
from collections.abc import Callable
from typing import Any

import gestalt as flow
from gestalt._cli.messages import UsageError, is_played


def number(kind: type, least: float, most: float = math.inf) -> Callable[[str], Any]:
    def read(word: str) -> Any:
        try:
            if least <= (value := kind(word)) <= most and math.isfinite(value):
                return value
        except (ValueError, OverflowError):
            pass
        what = "a whole number" if kind is int else "a number"
        limit = f" and at most {most}" if most < math.inf else ""
        raise argparse.ArgumentTypeError(f"{word!r} must be {what} of at least {least}{limit}")

    return read


COUNT, WHOLE, REAL = number(int, 1), number(int, 0, 2**63 - 1), number(float, 0)
POSITIVE = number(float, 1e-30)


def add_data(group: Any) -> None:
    add = group.add_argument
    about = (
        "text, JSON Lines, JSON, CSV, Parquet, Arrow or token files, compressed or not, or folders"
    )
    add("--data", required=True, nargs="+", metavar="PATH", help=about)
    about = "that holds a text or a chat (messages, conversations or text)"
    add("--field", metavar="NAME", help=about)
    about = "of a token, in a token file with no header (what its start suggests)"
    add("--token-bits", type=int, choices=[16, 32], help=about)


def add_device(group: Any) -> None:
    group.add_argument("--device", choices=["cpu", "cuda"], help="(cuda if every rank has a GPU)")
    group.add_argument(
        "--seed", type=WHOLE, default=0, metavar="N", help="of all that is random (0)"
    )


def device_of(flags: argparse.Namespace) -> str:
    usual = "cuda" if flow.cuda.is_available() else "cpu"
    if flags.device == "cuda" != usual and not is_played():
        raise UsageError(
            "--device cuda needs a GPU for every rank, and a build with CUDA. Use --device cpu"
        )
    return str(flags.device or usual)
