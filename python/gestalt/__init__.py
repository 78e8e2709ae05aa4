"""Gestalt: global tensors, with the names and arguments of OneFlow. Importing it joins the job."""

import builtins
import os
import sys
from typing import Any

from gestalt import (
    _C as _C,
    _core,
    amp as amp,
    comm as comm,
    cuda as cuda,
    data as data,
    env as env,
    nn as nn,
    optim as optim,
    sbp as sbp,
)
from gestalt._capture import capture as capture
from gestalt._core import Error as Error, __version__ as __version__
from gestalt._creation import (
    arange as arange,
    cat as cat,
    from_dlpack as from_dlpack,
    from_numpy as from_numpy,
    full as full,
    full_like as full_like,
    ones as ones,
    ones_like as ones_like,
    rand as rand,
    rand_like as rand_like,
    randint as randint,
    randn as randn,
    randn_like as randn_like,
    stack as stack,
    tensor as tensor,
    where as where,
    zeros as zeros,
    zeros_like as zeros_like,
)
from gestalt._files import load as load, load_into as load_into, save as save
from gestalt._modes import (
    autocast as autocast,
    enable_grad as enable_grad,
    forbid_boxing as forbid_boxing,
    is_grad_enabled as is_grad_enabled,
    no_grad as no_grad,
    set_grad_enabled as set_grad_enabled,
)
from gestalt._plan import parallelize as parallelize
from gestalt._tensor import Tensor as Tensor
from gestalt._types import Size as Size, device as device, dtype as dtype, placement as placement


def manual_seed(seed: builtins.int) -> None:
    """Every rank gives the same seed. Local tensors still differ between ranks."""
    _core.manual_seed((seed + 2**63) % 2**64 - 2**63)


def use_deterministic_algorithms(mode: builtins.bool) -> None:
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
int32 = int = dtype.int32
int64 = long = dtype.int64
float16 = half = dtype.float16
bfloat16 = dtype.bfloat16
float32 = float = dtype.float32
float64 = double = dtype.float64

empty = zeros
empty_like = zeros_like
concat = cat

abs = Tensor.abs
add = Tensor.add
all = Tensor.all
amax = Tensor.amax
amin = Tensor.amin
any = Tensor.any
argmax = Tensor.argmax
argmin = Tensor.argmin
chunk = Tensor.chunk
clamp = Tensor.clamp
clone = Tensor.clone
cos = Tensor.cos
cumsum = Tensor.cumsum
div = Tensor.div
eq = Tensor.eq
exp = Tensor.exp
flatten = Tensor.flatten
gather = Tensor.gather
ge = Tensor.ge
gelu = Tensor.gelu
gt = Tensor.gt
index_select = Tensor.index_select
is_floating_point = Tensor.is_floating_point
isfinite = Tensor.isfinite
le = Tensor.le
log = Tensor.log
log_softmax = Tensor.log_softmax
logical_and = Tensor.logical_and
logical_not = Tensor.logical_not
logical_or = Tensor.logical_or
logical_xor = Tensor.logical_xor
logsumexp = Tensor.logsumexp
lt = Tensor.lt
masked_fill = Tensor.masked_fill
matmul = Tensor.matmul
max = Tensor.max
maximum = Tensor.maximum
mean = Tensor.mean
min = Tensor.min
minimum = Tensor.minimum
mul = Tensor.mul
narrow = Tensor.narrow
ne = Tensor.ne
neg = Tensor.neg
norm = Tensor.norm
numel = Tensor.numel
permute = Tensor.permute
pow = Tensor.pow
relu = Tensor.relu
reshape = Tensor.reshape
rsqrt = Tensor.rsqrt
scatter_add = Tensor.scatter_add
sigmoid = Tensor.sigmoid
sign = Tensor.sign
silu = Tensor.silu
sin = Tensor.sin
softmax = Tensor.softmax
split = Tensor.split
sqrt = Tensor.sqrt
square = Tensor.square
squeeze = Tensor.squeeze
std = Tensor.std
sub = Tensor.sub
sum = Tensor.sum
t = Tensor.t
tanh = Tensor.tanh
to_global = Tensor.to_global
to_local = Tensor.to_local
topk = Tensor.topk
transpose = Tensor.transpose
tril = Tensor.tril
triu = Tensor.triu
unbind = Tensor.unbind
unsqueeze = Tensor.unsqueeze
var = Tensor.var
