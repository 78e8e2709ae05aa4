"""Collectives on local tensors. Each is a change of layout, of which no gradient is recorded."""

from collections.abc import Sequence

import numpy

from gestalt import _core
from gestalt._creation import from_host
from gestalt._modes import no_grad
from gestalt._tensor import Tensor
from gestalt._types import Device, DeviceLike, DType, Layout, Placement, Sbp, layout
from gestalt.sbp import broadcast as whole, partial_sum, split

__all__ = [
    "all_gather",
    "all_gather_into_tensor",
    "all_reduce",
    "all_to_all",
    "broadcast",
    "gather",
    "recv",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_tensor",
    "scatter",
    "send",
]

_HEADER = 11  # the device, the dtype, the number of dimensions, and up to 8 sizes


def _local(*tensors: Tensor) -> None:
    for tensor in tensors:
        if not isinstance(tensor, Tensor) or tensor.is_global:
            given = "a global one" if isinstance(tensor, Tensor) else type(tensor).__name__
            raise TypeError(f"a collective takes local tensors, not {given}. See Tensor.to_global")


def _one_each(tensors: Sequence[Tensor] | None) -> list[Tensor]:
    listed, ranks = [] if tensors is None else list(tensors), _core.world_size()
    if len(listed) != ranks:
        raise ValueError(f"the list needs a tensor for each of {ranks} ranks, not {len(listed)}")
    _local(*listed)
    return listed


def _on(device: Device, how: Sbp, rank: int | None = None) -> Layout:
    """On one rank, or on all."""
    return layout(
        Placement.all(device.type) if rank is None else Placement(device.type, [rank]), how
    )


@no_grad()
def _moved(part: Tensor, source: tuple[Sbp, int | None], target: tuple[Sbp, int | None]) -> Tensor:
    """Takes the ranks' parts as a tensor in one layout, and gives this rank's part in another."""
    _local(part)
    joined = _core.to_global(part, _on(part.device, *source))
    return _core.to_global(joined, _on(part.device, *target)).to_local()


@no_grad()
def _fill(outputs: Sequence[Tensor], values: Sequence[Tensor]) -> None:
    _local(*outputs)
    for output, value in zip(outputs, values, strict=True):
        if output.shape != value.shape:
            raise ValueError(f"a result of {value.shape} does not fit a tensor of {output.shape}")
    for output, value in zip(outputs, values, strict=True):
        output.copy_(value)


def _rows(tensor: Tensor, dst: int | None) -> Tensor:
    """The ranks' tensors, stacked."""
    _local(tensor)
    return _moved(tensor.unsqueeze(0), (split(0), None), (whole, dst))


def all_reduce(tensor: Tensor) -> None:
    """Replaces each rank's `tensor` with the sum of all of them."""
    _fill([tensor], [_moved(tensor, (partial_sum, None), (whole, None))])


def reduce(tensor: Tensor, dst: int) -> None:
    """Replaces the `tensor` of rank `dst` with the sum of all the ranks'."""
    total = _moved(tensor, (partial_sum, None), (whole, dst))
    if _core.rank() == dst:
        _fill([tensor], [total])


def broadcast(tensor: Tensor, src: int) -> None:
    """Replaces each rank's `tensor` with that of rank `src`."""
    value = _moved(tensor, (whole, src), (whole, None))
    if _core.rank() != src:
        _fill([tensor], [value])


def all_gather(tensor_list: list[Tensor], tensor: Tensor) -> None:
    """Writes rank i's `tensor` into `tensor_list[i]`, on every rank."""
    _fill(_one_each(tensor_list), _rows(tensor, None).unbind())


def all_gather_into_tensor(output_tensor: Tensor, input_tensor: Tensor) -> None:
    """Writes the ranks' inputs into every rank's output, joined or stacked along dimension 0."""
    rows = _rows(input_tensor, None)
    is_stacked = output_tensor.ndim == rows.ndim
    _fill([output_tensor], [rows if is_stacked else rows.flatten(0, 1)])


def gather(tensor: Tensor, gather_list: list[Tensor] | None = None, dst: int = 0) -> None:
    """Writes rank i's `tensor` into `gather_list[i]`, which only rank `dst` needs to give."""
    rows = _rows(tensor, dst)
    if _core.rank() == dst:
        _fill(_one_each(gather_list), rows.unbind())


def scatter(tensor: Tensor, scatter_list: list[Tensor] | None = None, src: int = 0) -> None:
    """Writes `scatter_list[i]`, which only rank `src` needs to give, into rank i's `tensor`."""
    rows = _core.stack(_one_each(scatter_list), 0) if _core.rank() == src else tensor
    _fill([tensor], _moved(rows, (whole, src), (split(0), None)).unbind())


def reduce_scatter(output: Tensor, input_list: list[Tensor]) -> None:
    """Writes the sum of all the ranks' `input_list[i]` into rank i's `output`."""
    reduce_scatter_tensor(output, _core.stack(_one_each(input_list), 0))


def reduce_scatter_tensor(output_tensor: Tensor, input_tensor: Tensor) -> None:
    """Sums the ranks' inputs, and writes piece i of dimension 0 into rank i's output."""
    piece = _moved(input_tensor, (partial_sum, None), (split(0), None))
    is_stacked = piece.ndim > output_tensor.ndim
    _fill([output_tensor], [piece.squeeze(0) if is_stacked else piece])


def all_to_all(output_tensor_list: list[Tensor], input_tensor_list: list[Tensor]) -> None:
    """Writes entry j of rank i's inputs into entry i of rank j's outputs. All have one shape."""
    row = _core.stack(_one_each(input_tensor_list), 0).unsqueeze(0)
    column = _moved(row, (split(0), None), (split(1), None))
    _fill(_one_each(output_tensor_list), column.squeeze(1).unbind())


@no_grad()
def _passed(
    value: Tensor | None, shape: Sequence[int], dtype: DType, device: Device, src: int, dst: int
) -> Tensor:
    """Only these two ranks take part, so neither may call `to_global` on a local tensor."""
    if src == dst:
        raise ValueError(f"rank {src} cannot send to itself")
    there = _on(device, whole, dst)
    parcel = _core.full(shape, 0, dtype.value, _on(device, whole, src))
    part = parcel.to_local()
    part.copy_(0 if value is None else value)  # both write, so that their lineages agree
    return _core.to_global(parcel, there).to_local()


def send(input: Tensor, dst: int, send_meta: bool = True) -> None:
    """Sends a tensor to rank `dst`, and waits until that calls `recv`.

    Without `send_meta`, the receiver must give the shape, the dtype and the device.
    """
    _local(input)
    if send_meta:
        header = numpy.zeros(_HEADER, numpy.int64)
        header[: 3 + input.ndim] = input.is_cuda, input.dtype.value, input.ndim, *input.shape
        send(from_host(header, None, layout(None, None, "cpu")), dst, False)
    _passed(input, input.shape, input.dtype, input.device, _core.rank(), dst)


def recv(
    src: int,
    shape: Sequence[int] | None = None,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Gives the tensor that rank `src` sends, or writes it into `out`.

    Give all of `shape`, `dtype` and `device` if the sender has no `send_meta`, and otherwise none.
    """
    if shape is None and dtype is None and device is None:
        is_cuda, code, ndim, *sizes = recv(src, [_HEADER], DType.int64, "cpu").tolist()
        shape, dtype, device = sizes[:ndim], DType(code), "cuda" if is_cuda else "cpu"
    if shape is None or dtype is None or device is None:
        raise ValueError("recv takes all of shape, dtype and device, or none of them")
    value = _passed(None, shape, dtype, Device(device), src, _core.rank())
    if out is None:
        return value.clone()
    _fill([out], [value])
    return out
