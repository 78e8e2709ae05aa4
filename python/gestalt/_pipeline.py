"""Micro-batches and pipeline stages."""

from collections.abc import Callable, Sequence

import numpy

from gestalt import _core
from gestalt._creation import zeros
from gestalt._tensor import Tensor
from gestalt._types import Placement, Sbps, layout
from gestalt.amp import GradScaler

_MOST_TENSORS = 8
_SCHEDULES = ("1f1b", "interleaved", "zero-bubble")


def lend(parameter: Tensor, placement: Placement, sbp: Sbps) -> Tensor:
    """A tied weight on another stage's placement. Call this in every forward pass.

    The weight is sent once each time that it changes, and its gradient comes back once a step.
    """
    return _core.lend(parameter, layout(placement, sbp))


def pipeline_step(
    forward: Callable[..., Tensor | Sequence[Tensor | None]],
    placements: Sequence[Placement],
    micro_batches: int = 1,
    *,
    schedule: str = "1f1b",
    target_counts: Tensor | None = None,
    scaler: GradScaler | None = None,
) -> Tensor:
    """Runs every micro-batch forward and backward through the stages, and gives the mean loss.

    Each placement is a stage. Every rank calls `forward(stage, micro_batch, *inputs)` for every
    stage. It gives up to eight tensors, which become the next stage's inputs on its placement, and
    the last stage gives the micro-batch's mean loss. `target_counts` says how many targets each of
    those is the mean of. With gradients off, the step only evaluates.

    The schedule is "1f1b", "interleaved" or "zero-bubble". The last two idle less. To interleave,
    repeat the list of placements, so that each has several stages.
    """
    if not placements or not all(isinstance(each, Placement) for each in placements):
        raise TypeError("pipeline_step needs a list of placements, one for each stage")
    if micro_batches < 1:
        raise ValueError(f"micro_batches must be at least 1, not {micro_batches}")
    if schedule not in _SCHEDULES:
        raise ValueError(f"the schedule must be one of {_SCHEDULES}, not {schedule!r}")
    widths = [0] * (len(placements) + 1)

    def run(stage: int, micro_batch: int, inputs: tuple[Tensor, ...]) -> tuple[Tensor | None, ...]:
        result = forward(stage, micro_batch, *inputs[: widths[stage]])
        outputs = tuple(result) if isinstance(result, tuple | list) else (result,)
        if len(outputs) > _MOST_TENSORS or not all(isinstance(t, Tensor | None) for t in outputs):
            kinds = ", ".join(type(each).__name__ for each in outputs)
            raise TypeError(f"stage {stage} must give up to {_MOST_TENSORS} tensors, not {kinds}")
        widths[stage + 1] = max(widths[stage + 1], len(outputs))
        return outputs

    addresses = numpy.array([each._address for each in placements], numpy.uintp).tobytes()
    scales = 0
    if scaler and scaler.is_enabled():
        scales = scaler._on_device_of(zeros(0, device=placements[-1].type))
    order = _SCHEDULES.index(schedule)
    return _core.pipeline_step(run, addresses, micro_batches, target_counts, scales, order)
