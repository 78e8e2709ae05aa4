"""Data parallelism for a model whose tensors are local."""

import itertools
import weakref
from collections.abc import Iterator
from typing import TypeVar

from gestalt import _around_backward, _core, comm
from gestalt._creation import from_host
from gestalt._modes import no_grad
from gestalt._tensor import Tensor
from gestalt._types import layout
from gestalt._writing import like
from gestalt.nn._module import Module

AnyModule = TypeVar("AnyModule", bound=Module)
_turns = itertools.count()


def _buckets(tensors: list[Tensor], size: int) -> Iterator[list[Tensor]]:
    kinds: dict[object, list[Tensor]] = {}
    for tensor in tensors:
        kinds.setdefault((tensor.dtype, tensor.device), []).append(tensor)
    return (kind[at : at + size] for kind in kinds.values() for at in range(0, len(kind), size))


def _joined(tensors: list[Tensor]) -> Tensor:
    return _core.concat([tensor.reshape(-1) for tensor in tensors], 0)


def _pieces(joined: Tensor, bucket: list[Tensor]) -> Iterator[tuple[Tensor, Tensor]]:
    pieces = joined.split([tensor.numel() for tensor in bucket])
    return ((t, piece.reshape(t.shape)) for t, piece in zip(bucket, pieces, strict=True))


def _from_first_rank(tensors: list[Tensor], size: int) -> Iterator[tuple[Tensor, Tensor]]:
    for bucket in _buckets(tensors, size):
        comm.broadcast(joined := _joined(bucket), 0)
        yield from _pieces(joined, bucket)


def _average_gradients(parameters: list[Tensor], size: int) -> None:
    """A rank that did not use a parameter counts as zeros, unless no rank did."""
    users = from_host(
        [int(p.grad is not None) for p in parameters], None, layout(None, None, "cpu")
    )
    comm.all_reduce(users)
    used = [p for p, count in zip(parameters, users.tolist(), strict=True) if count]
    for bucket in _buckets(used, size):
        gradients = [like(p, _core.full, 0) if p.grad is None else p.grad for p in bucket]
        comm.all_reduce(joined := _joined(gradients) / _core.world_size())
        for parameter, average in _pieces(joined, bucket):
            parameter.grad = average


def DistributedDataParallel(
    module: AnyModule,
    *,
    broadcast_buffers: bool = True,
    broadcast_parameters: bool = True,
    bucket_size: int = 10,
    use_bucket: bool = True,
) -> AnyModule:
    """Gives `module` itself, whose gradients each backward pass now averages over all ranks.

    The ranks start from rank 0's parameters and buffers, and take its buffers again after each
    pass. `bucket_size` tensors travel together. A pass with `more_follow` sends nothing.
    """
    if bucket_size < 1:
        raise ValueError(f"bucket_size must be at least 1, not {bucket_size}")
    if any(tensor.is_global for tensor in module._named_tensors().values()):
        raise ValueError("a global module needs no DistributedDataParallel: split its batches")
    if _core.world_size() == 1:
        return module
    size, turn, find = bucket_size if use_bucket else 1, next(_turns), weakref.ref(module)

    @no_grad()
    def synchronize() -> None:
        if (wrapped := find()) is None:
            return
        _average_gradients(list(wrapped.parameters()), size)
        for buffer, value in _from_first_rank([*wrapped.buffers()] * broadcast_buffers, size):
            _core.swap(buffer, value.clone())  # another pass may still need the old value

    with no_grad():
        shared = [*module.parameters()] * broadcast_parameters
        for tensor, value in _from_first_rank([*shared, *module.buffers()], size):
            tensor.copy_(value)
    for parameter in module.parameters():
        if parameter.is_floating_point():
            was_on = parameter.requires_grad  # a frozen one may be thawed later
            parameter.requires_grad_()
            parameter.register_hook(lambda _: _around_backward.call_afterwards(synchronize, turn))
            parameter.requires_grad_(was_on)
    return module
