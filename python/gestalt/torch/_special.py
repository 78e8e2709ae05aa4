"""The calls that need more than Gestalt's function of the same name, which each takes first."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

import gestalt as flow
from gestalt import _core
from gestalt._types import Reduction, ints, reduction_code
from gestalt.torch._calls import Call, carried
from gestalt.torch._masks import Mask, attend
from gestalt.torch._tensor import (
    Deferred,
    GlobalTensor,
    become,
    beside,
    mapped,
    refuse,
    shell,
    wrap,
)

CALLS: dict[str, Call] = {}


def _serves(*paths: str) -> Callable[[Call], Call]:
    def add(function: Call) -> Call:
        CALLS.update(dict.fromkeys(paths, function))
        return function

    return add


@_serves("Tensor.to")
def _to(usual: Call, tensor: Any, *targets: Any, copy: bool = False, **options: Any) -> Any:
    if len(targets) == 1 and type(targets[0]) is torch.dtype and type(tensor) is GlobalTensor:
        if not (copy or options):  # by far the commonest form
            return tensor if targets[0] is tensor.dtype else usual(tensor, targets[0])
    if targets and isinstance(targets[0], torch.Tensor):
        targets = targets[0].device, targets[0].dtype, *targets[1:]
    if sum(isinstance(target, bool) for target in targets) == 2:
        targets, copy = targets[:-1], targets[-1]
    device, dtype, _, _ = torch._C._nn._parse_to(*targets, **options)
    if not isinstance(tensor, GlobalTensor):
        return tensor.to(device, dtype, copy=copy)
    changes = [dtype] * (dtype not in (None, tensor.dtype))
    if device is not None and device.type != tensor.device.type:
        changes.append(device.type)
    return usual(tensor, *changes) if changes else tensor.clone() if copy else tensor


@_serves("Tensor.type_as")
def _type_as(_: Call, tensor: Any, other: Any) -> Any:
    return tensor.to(other.dtype)


@_serves("Tensor.type")
def _type(_: Call, tensor: Any, dtype: Any = None, non_blocking: bool = False) -> Any:
    plain = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
    return plain.type() if dtype is None else tensor.to(plain.type(dtype))


@_serves("Tensor.detach")
def _detach(usual: Call, tensor: Any) -> Any:
    made = usual(tensor)
    if tensor.is_leaf:
        made._detached_from = tensor._global
    return made


@_serves("Tensor.new")
def _new(_: Call, tensor: Any, *given: Any) -> Any:
    if all(isinstance(item, int | torch.Size) for item in given):
        return tensor.new_zeros(*given or [0])
    return tensor.new_tensor(*given)


@_serves("torch.where")
def _where(usual: Call, condition: Any, *values: Any, **options: Any) -> Any:
    if values or options:
        return usual(condition, *values, **options)
    return condition.nonzero(as_tuple=True)


@_serves("Tensor.where")
def _where_else(_: Call, tensor: Any, condition: Any, other: Any) -> Any:
    return torch.where(condition, tensor, other)


@_serves("torch.cat", "torch.concat", "torch.concatenate")
def _cat(usual: Call, tensors: Any, *arguments: Any, **options: Any) -> Any:
    """PyTorch leaves out a tensor of shape (0,), with which a key-value cache starts."""
    kept = [each for each in tensors if each.shape != (0,)]
    if len(kept) in (0, len(tensors)):
        return usual(tensors, *arguments, **options)
    dtype = functools.reduce(torch.promote_types, (each.dtype for each in tensors))
    return torch.cat(kept, *arguments, **options).to(dtype)


@_serves("functional.rms_norm")
def _rms_norm(usual: Call, input: Any, shape: Any, weight: Any = None, eps: Any = None) -> Any:
    return usual(input, shape, weight, torch.finfo(input.dtype).eps if eps is None else eps)


def _order(tensor: GlobalTensor) -> tuple[int, ...] | None:
    """Each dimension's place in memory, as PyTorch would have it, if the tensor has no gaps."""
    if tensor._order is None and not _core.is_view(tensor._global):
        return tuple(range(len(tensor.shape)))
    return tensor._order


@_serves("Tensor.is_contiguous")
def _is_contiguous(_: Any, tensor: Any, memory_format: Any = None) -> bool:
    return _order(tensor) == tuple(range(len(tensor.shape)))


@_serves("Tensor.contiguous")
def _contiguous(usual: Call, tensor: Any, memory_format: Any = None) -> Any:
    return tensor if _is_contiguous(None, tensor) else usual(tensor)


@_serves("Tensor.transpose", "torch.transpose")
def _transpose(usual: Call, input: Any, dim0: int, dim1: int) -> Any:
    made = usual(input, dim0, dim1)
    if order := list(_order(input) or ()):
        order[dim0], order[dim1] = order[dim1], order[dim0]
        made._order = tuple(order)
    return made


class _Rows(Deferred):
    """A tensor with its leading dimensions merged. The ranks' rows would have to be evened out."""

    _source: GlobalTensor


def _is_uneven(tensor: GlobalTensor) -> bool:
    axes = zip(tensor.sbp, tensor.placement.ranks.shape, strict=True)
    ways = [(axis, count) for axis, count in axes if count > 1]
    rows = math.prod(count for axis, count in ways if axis == flow.sbp.split(0))
    return bool(tensor.shape[0] % rows) or any(axis == flow.sbp.split(1) for axis, _ in ways)


@_serves("Tensor.view", "Tensor.reshape", "torch.reshape")
def _view(usual: Call, tensor: Any, *sizes: Any, **options: Any) -> Any:
    if "dtype" in options or (sizes and isinstance(sizes[0], torch.dtype)):
        refuse("Tensor.view(dtype)", "it cannot read the bits of one dtype as another")
    wanted, shape = ints(sizes), tensor.shape
    if len(wanted) == 2 and len(shape) == 3 and wanted[1] == shape[2] and _core.world_size() > 1:
        rows = shape[0] * shape[1]
        if wanted[0] in (-1, rows) and torch.is_grad_enabled() and _is_uneven(tensor):
            made = shell(_Rows, (rows, shape[2]), tensor.dtype, tensor.device)
            merge = functools.partial(tensor._global.reshape, rows, shape[2])
            made._source, made._make = tensor, flow.enable_grad()(merge)
            if flow.is_grad_enabled():
                return made
    made = usual(tensor, *sizes, **options)
    if made.shape == shape:
        made._order = _order(tensor)
    elif _is_contiguous(None, tensor):
        made._order = tuple(range(len(made.shape)))
    return made


def _like(name: str, _: Call, tensor: Any, other: Any) -> Any:
    """A plain tensor's view stays plain, and can be written through."""
    return getattr(tensor, name)(other.shape)


def _loss_of_rows(
    scores: flow.Tensor,
    target: flow.Tensor,
    weight: flow.Tensor | None,
    ignore_index: int,
    reduction: Reduction,
    label_smoothing: float,
) -> flow.Tensor:
    loss = _core.cross_entropy(
        scores,
        target.reshape(scores.shape[:2]),
        reduction=reduction_code(reduction),
        class_weights=weight,
        label_smoothing=label_smoothing,
        use_ignore_index=True,
        ignore_index=ignore_index,
    )
    return loss.flatten() if loss.ndim else loss


@_serves("functional.cross_entropy")
def _cross_entropy(usual: Call, input: Any, target: Any, **options: Any) -> Any:
    if isinstance(input, _Rows) and not input._is_made and target.shape == input.shape[:1]:
        return carried("cross_entropy", _loss_of_rows)(input._source, target, **options)
    return usual(input, target, **options)


@_serves("functional.scaled_dot_product_attention")
def _attention(
    usual: Call,
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    if query.ndim == key.ndim == value.ndim == 4 and (enable_gqa or key.shape[1] == query.shape[1]):
        if attn_mask is None:
            return attend(query, key, value, dropout=dropout_p, scale=scale, mask=is_causal)
        if isinstance(attn_mask, Mask) and attn_mask.serves(query, key) and not is_causal:
            options = attn_mask.options(query._global)
            return attend(query, key, value, dropout=dropout_p, scale=scale, **options)
    return usual(query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa)


@_serves("functional.batch_norm", "functional.instance_norm")
def _norm_with_statistics(usual: Call, input: Any, *given: Any, **options: Any) -> Any:
    statistics = *given[:2], options.get("running_mean"), options.get("running_var")
    is_plain = any(t is not None and not isinstance(t, GlobalTensor) for t in statistics)
    if is_plain and (options.get("training") or options.get("use_input_stats")):
        refuse("a norm with plain running statistics", "pass its module to parallelize")
    return usual(input, *given, **options)


@_serves("functional.embedding")
def _embedding(usual: Call, input: Any, weight: Any, **options: Any) -> Any:
    if options.get("max_norm") is not None and not isinstance(weight, GlobalTensor):
        refuse("embedding(max_norm=...) of a plain weight", "pass its module to parallelize")
    return usual(input, weight, **options)


def _factory(name: str, _: Call, *arguments: Any, **options: Any) -> Any:
    """A global tensor here stands for a number, and the result is plain."""
    if isinstance(options.get("out"), GlobalTensor):
        refuse(f"torch.{name}", "only `out` is global. Use copy_")
    arguments, options = mapped(lambda t: t.item(), (arguments, options), GlobalTensor)
    return getattr(torch, name)(*arguments, **options)


@_serves("Tensor.register_hook")
def _register_hook(_: Call, tensor: Any, hook: Call) -> Any:
    def call(gradient: flow.Tensor) -> Any:
        result = hook(wrap(gradient))
        return beside(gradient, result) if isinstance(result, torch.Tensor) else result

    return tensor._global.register_hook(call)


@_serves("autograd.backward")
def _backward(usual: Call, tensors: Any, inputs: Any = None, **options: Any) -> Any:
    return usual(tensors, inputs=inputs or None, **options)


@_serves("autograd.grad")
def _grad(
    usual: Call, *given: Any, only_inputs: bool = True, is_grads_batched: bool = False, **more: Any
) -> Any:
    if is_grads_batched:
        refuse("autograd.grad(is_grads_batched=True)", "it has no vmap")
    return usual(*given, **more)


def _in_place(name: str, _: Call, tensor: Any, *arguments: Any, **options: Any) -> Any:
    """For the methods that change what a tensor is a view of, and none of its elements."""
    if tensor.is_leaf and tensor.requires_grad:
        if name == "detach":
            return tensor.requires_grad_(False)
        refuse(f"Tensor.{name}_ of a leaf that needs a gradient", "assign to its `data` instead")
    become(tensor, getattr(tensor, name)(*arguments, **options)._global)
    return tensor


def _refused(name: str, why: str, *arguments: Any, **options: Any) -> None:
    refuse(f"Tensor.{name}", why)


for (
    _name
) in "zeros ones empty full arange linspace logspace eye rand randn randint randperm".split():
    CALLS[f"torch.{_name}"] = functools.partial(_factory, _name)
for _name in "view", "reshape", "expand":
    CALLS[f"Tensor.{_name}_as"] = functools.partial(_like, _name)
for _name in "detach", "squeeze", "unsqueeze", "t", "transpose":
    CALLS[f"Tensor.{_name}_"] = functools.partial(_in_place, _name)
for _name in "data_ptr", "untyped_storage", "storage", "share_memory_", "set_", "as_strided":
    _why = "a global tensor has no one block of memory. Call gestalt.torch.whole first"
    CALLS[f"Tensor.{_name}"] = functools.partial(_refused, _name, _why)
_name = "register_post_accumulate_grad_hook"
CALLS[f"Tensor.{_name}"] = functools.partial(_refused, _name, "use register_hook")
