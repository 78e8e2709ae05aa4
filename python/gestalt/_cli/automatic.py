"""The layout that the planner chooses for `gestalt train`."""

import argparse
import dataclasses
import os
from typing import Any

import gestalt as flow
from gestalt import _core
from gestalt._cli.messages import is_played, say
from gestalt.planning import Parallelism, Transformer, rank_layouts

GIB = 2**30
_DATA_PARALLEL: dict[str, Any] = {"tp": 1, "cp": 1, "pp": 1, "ep": 1}
_WORTH_COMPLEXITY = 0.97  # of the time that data parallelism and ZeRO alone would take


def _hardware(device: str) -> dict[str, Any]:
    cluster = os.environ.get("GESTALT_CLUSTER")
    if is_played():
        return {"cluster": cluster or "h100"}
    if device == "cpu":
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        return {"gpu_memory": memory * _core.host_count() // flow.env.get_world_size()}
    known = [name for name in ("a100", "h200") if name in _core.gpu_name().lower()]
    return {"cluster": cluster or [*known, "h100"][0], "gpu_memory": _core.gpu_memory()}


def _best(flags: argparse.Namespace, config: Any) -> Parallelism:
    """The planner's times are for GPUs, so on CPUs a model is split only if it must be."""
    model = dataclasses.replace(
        Transformer.from_config(config.to_dict()), is_frozen=bool(flags.lora)
    )
    sizes: tuple[int, int, int] = flow.env.get_world_size(), flags.batch, flags.context
    options: dict[str, Any] = {"most": 1, "autocast": flags.autocast, **_hardware(flags.device)}
    (simple,) = rank_layouts(model, *sizes, **options | _DATA_PARALLEL)
    if flags.device == "cpu" and simple.step.fits:
        return simple
    text = config.get_text_config()
    options["tp"] = None if getattr(text, "base_model_tp_plan", None) else 1
    options["pp"] = 1 if getattr(text, "output_router_logits", False) else None
    (free,) = rank_layouts(model, *sizes, **options)
    is_close = free.step.seconds > _WORTH_COMPLEXITY * simple.step.seconds
    return simple if simple.step.fits and is_close else free


def _has_dropout(config: Any) -> bool:
    fields = config.get_text_config().to_dict().items()
    return any("drop" in name and type(value) is float and value > 0 for name, value in fields)


def planned_flags(flags: argparse.Namespace, config: Any) -> dict[str, Any]:
    """The fields of a layout. It tells the user what it chose."""
    try:
        best = _best(flags, config)
    except (ValueError, flow.Error) as error:
        say(f"the planner cannot size this job, so it is data parallel: {error}")
        return {}
    step = best.step
    time = f"{step.seconds:.3g} s a step and " if flags.device == "cuda" else ""
    peak = f"{step.peak_bytes / GIB:.3g} GiB"
    say(f"the planner chose {best.flags}, and predicts {time}a peak of {peak}")
    if not step.fits:
        say(f"warning: no layout should fit in {step.usable_bytes / GIB:.1f} GiB. See gestalt plan")
    if best.micro_batches > 1 and (flags.autocast == "fp8" or _has_dropout(config)):
        cause = "FP8's scales" if flags.autocast == "fp8" else "dropout's masks"
        say(
            f"note: {cause} depend on the number of micro-batches, and so do the results. "
            f"To repeat them on other ranks, give --micro-batches {best.micro_batches}"
        )
    names = "dp tp cp ep pp virtual_stages micro_batches zero keep_gathered keep_gradients".split()
    return {name: getattr(best, name) for name in names} | {
        "sp": best.tp > 1,
        "recompute": best.recompute != "none",
        "keep_products": best.recompute == "keep-products",
    }
