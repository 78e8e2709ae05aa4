"""Gestalt: global tensors, with the names and arguments of OneFlow. Importing it joins the job."""

import builtins
import os
import sys
from typing import Any

from gestalt import (
    _C as _C,
    _core,
    amp as amp,
    autograd as autograd,
    backends as backends,
    comm as comm,
    cuda as cuda,
    data as data,
    env as env,
    linalg as linalg,
    nn as nn,
    optim as optim,
    planning as planning,
    sbp as sbp,
    special as special,
    utils as utils,
)
from gestalt._arranging import *  # noqa: F403
from gestalt._autocast import autocast as autocast
from gestalt._capture import capture as capture
from gestalt._checkpoint import (
    Checkpoint as Checkpoint,
    catch_stop_signals as catch_stop_signals,
    stop_requested as stop_requested,
)
from gestalt._core import Error as Error, __version__ as __version__
from gestalt._creation import (
    arange as arange,
    as_tensor as as_tensor,
    empty as empty,
    empty_like as empty_like,
    eye as eye,
    from_dlpack as from_dlpack,
    from_numpy as from_numpy,
    full as full,
    full_like as full_like,
    linspace as linspace,
    logspace as logspace,
    normal as normal,
    ones as ones,
    ones_like as ones_like,
    rand as rand,
    rand_like as rand_like,
    randint as randint,
    randint_like as randint_like,
    randn as randn,
    randn_like as randn_like,
    randperm as randperm,
    scalar_tensor as scalar_tensor,
    tensor as tensor,
    where as where,
    zeros as zeros,
    zeros_like as zeros_like,
)
from gestalt._custom_op import custom_op as custom_op
from gestalt._elementwise import *  # noqa: F403
from gestalt._files import load as load, load_into as load_into, save as save
from gestalt._limits import finfo as finfo, iinfo as iinfo
from gestalt._modes import (
    enable_grad as enable_grad,
    forbid_boxing as forbid_boxing,
    inference_mode as inference_mode,
    is_grad_enabled as is_grad_enabled,
    no_grad as no_grad,
    set_grad_enabled as set_grad_enabled,
    set_routing_enabled as set_routing_enabled,
)
from gestalt._ops import *  # noqa: F403
from gestalt._pipeline import lend as lend, pipeline_step as pipeline_step
from gestalt._plan import parallelize as parallelize
from gestalt._products import *  # noqa: F403
from gestalt._random import (
    get_rng_state as get_rng_state,
    initial_seed as initial_seed,
    manual_seed as manual_seed,
    set_rng_state as set_rng_state,
)
from gestalt._recompute import recompute as recompute
from gestalt._reductions import *  # noqa: F403
from gestalt._sampling import *  # noqa: F403
from gestalt._scatters import *  # noqa: F403
from gestalt._show import show_layout as show_layout, show_plan as show_plan
from gestalt._sorting import *  # noqa: F403
from gestalt._stages import run_pipeline as run_pipeline
from gestalt._tensor import Tensor as Tensor
from gestalt._types import (
    Size as Size,
    device as device,
    dtype as dtype,
    memory_format as memory_format,
    placement as placement,
)


def evaluate(*tensors: Tensor) -> None:
    """Starts computing any of these that are pending, for timing results that nothing reads."""
    for each in tensors:
        _core.evaluate(each)


def use_deterministic_algorithms(mode: builtins.bool) -> None:
    """Asks for the same bits on every run, at some cost in speed on a GPU."""
    _core.set_deterministic(mode)


def _end_job(*exception: Any, report: Any = sys.excepthook) -> None:
    """Leaves at once, since the other ranks would wait for this one. The launcher ends them."""
    try:
        report(*exception)
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(1)


if env.get_world_size() > 1:
    sys.excepthook = _end_job

bool = dtype.bool
uint8 = dtype.uint8
int8 = dtype.int8
int16 = short = dtype.int16
int32 = int = dtype.int32
int64 = long = dtype.int64
float16 = half = dtype.float16
bfloat16 = dtype.bfloat16
float32 = float = dtype.float32
float64 = double = dtype.float64

contiguous_format = memory_format.contiguous_format
preserve_format = memory_format.preserve_format
channels_last = memory_format.channels_last
channels_last_3d = memory_format.channels_last_3d

add = Tensor.add
chunk = Tensor.chunk
clone = Tensor.clone
flatten = Tensor.flatten
is_floating_point = Tensor.is_floating_point
log_softmax = Tensor.log_softmax
masked_fill = Tensor.masked_fill
max = Tensor.max
min = Tensor.min
mul = Tensor.mul
narrow = Tensor.narrow
norm = Tensor.norm
numel = Tensor.numel
permute = Tensor.permute
pow = Tensor.pow
reshape = Tensor.reshape
softmax = Tensor.softmax
split = Tensor.split
square = Tensor.square
squeeze = Tensor.squeeze
std = Tensor.std
sub = Tensor.sub
t = Tensor.t
to_global = Tensor.to_global
to_local = Tensor.to_local
topk = Tensor.topk
unbind = Tensor.unbind
var = Tensor.var
