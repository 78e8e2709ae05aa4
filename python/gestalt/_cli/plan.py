"""Finds the fastest layouts for training a model on some GPUs, without using any.

It needs only the model's config.json. A flag for a layout pins that choice, and the others are
searched.
"""

import argparse
import dataclasses
import json
from pathlib import Path
from typing import Any

import gestalt as flow
from gestalt._cli.automatic import GIB
from gestalt._cli.flags import number
from gestalt._cli.messages import UsageError, cause, is_first
from gestalt.planning import Parallelism, Transformer, rank_layouts
from gestalt.planning._layouts import AUTOCASTS, RECOMPUTATIONS

_COUNT = number(int, 1, 2**31 - 1)
_MOST_GPUS = 2**16
_PINS = {
    "tp": "tensor-parallel ranks",
    "cp": "context-parallel ranks",
    "pp": "pipeline stages",
    "ep": "expert-parallel ranks",
    "micro_batches": "that a batch is cut into",
    "virtual_stages": "runs of layers that each pipeline stage takes in turn",
}
_NAMED = {
    "llama3-8b": Transformer(128256, 4096, 32, 32, 8, 128, 14336),
    "llama3-70b": Transformer(128256, 8192, 80, 64, 8, 128, 28672),
    "llama3-405b": Transformer(128256, 16384, 126, 128, 8, 128, 53248),
    "gpt3-175b": Transformer(50304, 12288, 96, 96, 96, 128, 49152, is_classic=True, is_tied=True),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    known = ", ".join(_NAMED)
    add("--model", required=True, help=f"a folder, a config.json, a name on the Hub, or {known}")
    add("--gpus", type=_COUNT, required=True)
    add("--batch", type=_COUNT, required=True, help="rows in a step, over all GPUs")
    add("--context", type=_COUNT, required=True, help="tokens in a row")
    add("--cluster", default="h100", help="h100 (the default), h200, a100, or a file")
    add("--memory", type=_COUNT, metavar="GIB", help="of a GPU (the cluster's)")
    add("--autocast", choices=AUTOCASTS, default="bf16", help="(bf16)")
    for name, meaning in _PINS.items():
        add(f"--{name.replace('_', '-')}", type=_COUNT, metavar="N", help=meaning)
    add("--zero", type=int, choices=range(4), help="the level of ZeRO")
    add("--recompute", nargs="?", const="blocks", choices=RECOMPUTATIONS, help="(alone: blocks)")
    add("--lora", type=_COUNT, metavar="RANK", help="only adapters are trained")
    add("--top", type=_COUNT, default=5, metavar="N", help="how many layouts to print (5)")
    add("--json", action="store_true", help="prints one object a line, the best first")


def _config_path(model: str) -> Path:
    path = Path(model)
    if path.exists():
        return path / "config.json" if path.is_dir() else path
    problem = f"--model {model} is neither a folder, a file nor one of {', '.join(_NAMED)}"
    try:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(model, "config.json"))
    except ImportError:
        raise UsageError(f"{problem}. A name on the Hub needs huggingface_hub") from None
    except Exception as error:
        raise UsageError(f"{problem}, and the Hub did not give it: {cause(error)}") from None


def _read_model(model: str) -> Transformer:
    if model in _NAMED and not Path(model).exists():
        return _NAMED[model]
    path = _config_path(model)
    try:
        config = json.loads(path.read_bytes())
        if not isinstance(config, dict):
            raise ValueError("it is not a JSON object")
        return Transformer.from_config(config)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, TypeError) as error:
        raise UsageError(f"{path} does not describe a transformer: {error}") from None


def _best_layouts(model: Transformer, gpus: int, *sizes: int, **choices: Any) -> list[Parallelism]:
    """Those that fit. If none does, the error says by how much, and how many GPUs would do."""
    try:
        layouts = rank_layouts(model, gpus, *sizes, **choices)
        if (least := layouts[0]).step.fits:
            return layouts
        remedy = f"Nor does any fit on up to {_MOST_GPUS} GPUs with these choices"
        choices["most"] = 1
        for more in (gpus << n for n in range(1, (_MOST_GPUS // gpus).bit_length())):
            if (other := rank_layouts(model, more, *sizes, **choices)[0]).step.fits:
                remedy = f"{more} GPUs would do, with {other.flags}"
                break
    except flow.Error as error:
        raise UsageError(str(error).removeprefix("planning.rank_layouts: ")) from None
    peak, usable = least.step.peak_bytes / GIB, least.step.usable_bytes / GIB
    raise UsageError(
        f"nothing fits on {gpus} GPUs. The smallest layout, {least.flags}, needs {peak:.1f} GiB a "
        f"GPU, which is {peak - usable:.1f} GiB more than the {usable:.1f} GiB that can be used. "
        f"{remedy}"
    )


def _as_json(layout: Parallelism) -> str:
    step = layout.step
    choices = {name: value for name, value in vars(layout).items() if name != "step"}
    times = {
        "step_s": step.seconds,
        "compute_s": step.compute_seconds,
        "communication_s": step.communication_seconds,
        "idle_s": step.idle_seconds,
        "host_s": step.host_seconds,
        "tokens_per_s": step.tokens / step.seconds,
        "peak_gib": step.peak_bytes / GIB,
    }
    rounded = {name: float(f"{value:.6g}") for name, value in times.items()}
    return json.dumps(choices | rounded | {"flags": layout.flags})


def _as_row(layout: Parallelism) -> str:
    step = layout.step
    parts = step.compute_seconds, step.communication_seconds, step.idle_seconds
    compute, talk, idle = (part / step.seconds for part in parts)
    return (
        f"{step.seconds:8.3f} {step.tokens / step.seconds:11,.0f} {step.peak_bytes / GIB:9.1f} "
        f"{compute:8.0%} {talk:6.0%} {idle:5.0%}  {layout.flags}"
    )


def run(flags: argparse.Namespace) -> None:
    model = dataclasses.replace(_read_model(flags.model), is_frozen=bool(flags.lora))
    names = *_PINS, "zero", "recompute", "autocast", "cluster"
    choices = {name: getattr(flags, name) for name in names}
    choices["gpu_memory"] = flags.memory and flags.memory * GIB
    layouts = _best_layouts(
        model, flags.gpus, flags.batch, flags.context, most=flags.top, **choices
    )
    heading = "step, s    tokens/s  peak GiB  compute  comm.  idle  flags"
    lines = map(_as_json, layouts) if flags.json else [f" {heading}", *map(_as_row, layouts)]
    if is_first():
        print(*lines, sep="\n", flush=True)
