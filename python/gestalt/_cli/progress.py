"""Showing how training goes: a bar, lines of JSON, and TensorBoard's logs."""

import json
import sys
from typing import Any

import tqdm

from gestalt._cli.messages import is_first, is_played, say

_BAR = "{n_fmt}/{total_fmt} |{bar}| {remaining} left{postfix}"
_SHOWN = "loss {loss:.4f}, lr {lr:.2e}, norm {gradient_norm:.3g}, {tokens_per_second:,.0f} tokens/s"


def _open_log(flags: Any, done: int) -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        say("warning: tensorboard is not installed, so there will be no logs")
        return None
    return SummaryWriter(flags.out / "logs", purge_step=done + 1, flush_secs=10)


class Progress:
    def __init__(self, flags: Any, done: int) -> None:
        self._prints_json = flags.json and is_first()
        self._log = _open_log(flags, done) if is_first() and not is_played() else None
        self._bar = tqdm.tqdm(
            total=flags.steps,
            initial=done,
            bar_format=_BAR,
            ncols=None if sys.stderr.isatty() else 110,
            mininterval=0.2 if sys.stderr.isatty() else 2,
            disable=flags.json or not is_first(),
        )

    def show(self, step: int, figures: dict[str, float]) -> None:
        self._bar.set_postfix_str(_SHOWN.format(**figures), refresh=False)
        self._bar.update()
        if "validation_loss" in figures and is_first():
            line = f"step {step}: validation loss {figures['validation_loss']:.4f}"
            self._bar.write(line, file=sys.stderr)
        if self._prints_json:
            finite = {k: v if abs(v) < float("inf") else None for k, v in figures.items()}
            print(json.dumps({"step": step} | finite), flush=True)
        if self._log:
            for name, value in figures.items():
                self._log.add_scalar(name, value, step)

    def close(self) -> None:
        self._bar.close()
        if self._log:
            self._log.close()
