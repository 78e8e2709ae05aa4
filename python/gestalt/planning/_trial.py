"""A module's training step, tried out in a child process that is a dry run."""

import os
import pickle
import signal
import sys
import traceback
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy

from gestalt import _core
from gestalt._autocast import autocast as autocast_scope
from gestalt._files import Path
from gestalt._modes import enable_grad
from gestalt._plan import parallelize
from gestalt._types import DType, Placement, Sbps
from gestalt.cuda import _CUDA
from gestalt.nn import Module
from gestalt.nn.utils import clip_grad_norm_
from gestalt.optim import AdamW

Step = Callable[[Placement], Any]
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Prediction:
    """One training step on one GPU. The four parts of its time add up to `seconds`."""

    seconds: float
    compute_seconds: float
    communication_seconds: float  # that kernels do not hide
    idle_seconds: float  # waiting for the other stages of a pipeline
    host_seconds: float  # waiting for the host's launches
    tokens: int  # the labels of its cross entropies, on all GPUs
    peak_bytes: int
    usable_bytes: int

    @property
    def fits(self) -> bool:
        """Whether the peak leaves room for CUDA, NCCL and fragmentation."""
        return self.peak_bytes <= self.usable_bytes


def _outcome(function: Callable[[], Any]) -> bytes:
    try:
        return pickle.dumps((function(), None))
    except Exception as error:
        error.add_note("In the dry run:\n" + "".join(traceback.format_tb(error.__traceback__)))
        try:
            return pickle.dumps((None, pickle.loads(pickle.dumps(error))))
        except Exception:
            return pickle.dumps((None, RuntimeError(traceback.format_exception(error))))


def _in_child(function: Callable[[], _Result]) -> _Result:
    """Whatever the function changes is lost with the child, but for its result or exception."""
    reading, writing = os.pipe()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of other threads
        child = os.fork()
    if child == 0:
        try:
            with open(writing, "wb") as pipe:
                pipe.write(_outcome(function))
        finally:
            os._exit(0)
    os.close(writing)
    try:
        with open(reading, "rb") as pipe:
            outcome = pipe.read()
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
    if not outcome:
        raise _core.Error("the dry run of the step ended without a result")
    result: _Result
    result, error = pickle.loads(outcome)
    if error:
        raise error
    return result


def mesh_ranks(mesh: Any) -> Any:
    """The mesh's ranks, from 0, since the trial plays that one."""
    ranks = numpy.asarray(mesh.ranks if isinstance(mesh, Placement) else mesh)
    if ranks.dtype.kind not in "iu" or not ranks.ndim or not ranks.size:
        raise TypeError(f"the mesh must be a placement, or an array of ranks, not {mesh!r}")
    return ranks - ranks.min()


def _parallelizer(module: Any) -> Callable[..., None]:
    if isinstance(module, Module) or "torch" not in sys.modules:
        return parallelize
    import gestalt.torch

    return gestalt.torch.parallelize


def predict(
    module: Any,
    mesh: Any,
    step: Step,
    plan: Mapping[str, Sbps] | None = None,
    *,
    cluster: Path = "h100",
    autocast: DType | None = DType.bfloat16,
    options: Mapping[str, Any] | None = None,
) -> Prediction:
    """The time and peak memory of a training step with clipping and AdamW, on the first GPU.

    The module is Gestalt's or PyTorch's, may be on the meta device, and is left as it is. `mesh` is
    a placement, or an array of ranks that need not exist. `step(placement)` puts a batch on the
    placement that it is given, calls the module and gives the loss. The plan, and the keywords in
    `options`, are for `parallelize`. With several ranks, only the first can call this.
    """
    ranks, give_plan = mesh_ranks(mesh), _parallelizer(module)

    def run() -> Prediction:
        _core.become_dry_run(int(ranks.max()) + 1, os.fspath(cluster))
        placement = Placement("cuda", ranks)
        give_plan(module, placement, plan, **options or {})
        trained = [each for each in module.parameters() if each.requires_grad]
        optimizer = AdamW(trained)
        for _ in range(2):  # the first makes the optimiser's state
            before = _core.predicted()
            _core.memory_reset_peak(_CUDA)
            with enable_grad(), autocast_scope("cuda", autocast, enabled=autocast is not None):
                loss = step(placement)
            loss.backward()
            clip_grad_norm_(trained, 1.0)
            optimizer.step()
        taken: Any = (end - start for start, end in zip(before, _core.predicted(), strict=True))
        return Prediction(*[*taken, _core.memory_peak(_CUDA), _core.usable_memory()])

    return _in_child(run)
