"""Giving a PyTorch model its parallelism."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch

import gestalt as flow
from gestalt import _core
from gestalt._files import Path
from gestalt._patterns import Names
from gestalt._plan import Plan
from gestalt._plan_hooks import Modules, Site
from gestalt._types import Ints, Placement, Sbp, Sbps
from gestalt.torch import _autograd, _experts, _masks, _patching, _stages, _weights
from gestalt.torch._tensor import (
    GlobalTensor,
    become,
    borrowed,
    our_dtype,
    refuse,
    to_global,
    whole,
)


class _Site(Site):
    def _applied(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            is_global = isinstance(value, GlobalTensor)
            fits = is_global and (value.placement, value.sbp) == (self.placement, self.sbp)
            return value if fits else to_global(value, self.placement, self.sbp)
        return super()._applied(value)

    def _is_tensor(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor)


class _Recomputed:
    """Stands in for a module's `forward`."""

    def __init__(self, module: Any, keep_products: bool) -> None:
        self.__wrapped__, self._keep_products = module.forward, keep_products

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        # A second run would add its keys and values to a cache again.
        if torch.is_grad_enabled():
            caches = [name for name, item in keywords.items() if hasattr(item, "get_seq_length")]
            keywords |= dict.fromkeys(caches)
            if any(hasattr(item, "get_seq_length") for item in arguments):
                refuse("recompute with a key-value cache", "pass use_cache=False")
        again = _autograd.recompute(self.__wrapped__, keep_products=self._keep_products)
        return again(*arguments, **keywords)


def _drop_earlier_plan(module: Any) -> None:
    for hooks in module._forward_pre_hooks, module._forward_hooks:
        for key in [
            k for k, hook in hooks.items() if isinstance(getattr(hook, "__self__", 0), Site)
        ]:
            del hooks[key]
    _stages.drop(module)
    while isinstance(module.forward, _Recomputed | _stages.Borrowing | _experts.Mixture):
        module.forward = module.forward.__wrapped__


def _stand_in(name: str, tensor: Any) -> flow.Tensor:
    """The tensor as Gestalt's, with no copy. A meta tensor is zeros, until it is loaded."""
    if isinstance(tensor, GlobalTensor):
        value = tensor._global
    elif tensor._post_accumulate_grad_hooks:
        refuse(f"register_post_accumulate_grad_hook on {name}", "use register_hook")
    elif tensor.is_meta:
        value = flow.zeros(tensor.shape, dtype=our_dtype(tensor.dtype), device="meta")
    else:
        value = borrowed(tensor)
    if isinstance(tensor, torch.nn.Parameter) and not value._is_parameter:
        parameter = object.__new__(flow.nn.Parameter)
        _core.swap(parameter, value.requires_grad_(tensor.requires_grad))
        return parameter
    return value


def _share_random_state() -> None:
    """A model may choose its path by a plain random number, as LayerDrop does."""
    everywhere = flow.placement.all("cpu")
    state = whole(to_global(torch.get_rng_state(), everywhere, flow.sbp.broadcast))
    if state.any():  # a dry run reads zeros
        torch.set_rng_state(state)


def parallelize(
    module: Any,
    placement: Placement | Sequence[Placement],
    plan: Mapping[str, Sbps] | None = None,
    *,
    zero: int = 0,
    zero_axis: Ints = 0,
    gradient_dtype: Any = None,
    keep_gathered: bool = False,
    keep_gradients: bool = False,
    recompute: str | Sequence[str] = (),
    keep_products: bool = False,
    stages: Sequence[str | Sequence[str]] = (),
    weights: Path | None = None,
) -> None:
    """Makes a PyTorch module's parameters and buffers global, in place.

    The arguments are those of `gestalt.parallelize`. `weights` is a safetensors file or a model's
    folder, from which each rank reads only its shards. A meta model needs it.
    """
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"parallelize takes a torch.nn.Module, not {type(module).__name__}")
    if isinstance(gradient_dtype, torch.dtype):
        gradient_dtype = our_dtype(gradient_dtype)
    stored = _weights.find(module, weights)
    named = _weights.named_tensors(module)
    values = {id(tensor): _stand_in(name, tensor) for name, tensor in named.items()}
    modules = dict(module.named_modules(remove_duplicate=False))
    chosen = Plan(
        {name: values[id(tensor)] for name, tensor in named.items()},
        Modules(modules, lambda each: type(each).forward is not torch.nn.Module.forward),
        placement,
        plan or {},
        recompute,
        stages,
    )
    owners = {values[id(tensor)]: tensor for tensor in named.values()}
    for value, place in chosen.lay_out(
        zero, zero_axis, gradient_dtype, keep_gathered, keep_gradients
    ):
        tensor = owners[value]
        hooks = [*(tensor._backward_hooks or {}).values()]
        gradient = None if isinstance(tensor, GlobalTensor) else tensor.grad
        become(tensor, value)
        if gradient is not None and tensor.requires_grad:
            tensor.grad = gradient
        tensor._place = place
        for hook in hooks:
            tensor.register_hook(hook)
    if weights is not None:
        flow.load_into(stored, weights)

    for each in modules.values():
        _drop_earlier_plan(each)
        _patching.sort_sets(type(each).forward)
        if _experts.are_experts(each):
            each.forward = _experts.Mixture(each)
        if hasattr(type(each), "save_pretrained"):
            each.save_pretrained = functools.partial(_weights.save_pretrained, each)
        if hasattr(getattr(each, "config", None), "_attn_implementation"):
            _masks.take_over()
    chosen.places.install(chosen.sbps, _stages.add_hook)
    for owner, side, site in chosen.sites.values():
        ours = _Site(site.name, site.placement, site.sbp)
        if side == "input":
            owner.register_forward_pre_hook(ours.before, with_kwargs=True)
        else:
            owner.register_forward_hook(ours.after, prepend=True)
    for owner in chosen.recomputed.values():
        owner.forward = _Recomputed(owner, keep_products)
    if sum(each.ranks.size for each in chosen.places.placements) > 1:
        _share_random_state()


def _split_dimension(style: str, owner: Any, name: str, tensor: Any) -> int | None:
    is_by_output = "colwise" in style
    if not is_by_output and "rowwise" not in style:
        return None
    if isinstance(owner, torch.nn.Embedding):
        return int(is_by_output)
    if name.endswith("bias"):
        return tensor.ndim - 1 if is_by_output else None
    is_last = is_by_output == getattr(owner, "is_transposed", False)
    return max(int(tensor.ndim) - (1 if is_last else 2), 0)


def tensor_parallel_plan(model: Any, placement: Placement, axis: int = 0) -> dict[str, Sbps]:
    """The plan that a `transformers` model declares, over that axis of the placement's mesh."""
    if not 0 <= axis < placement.ranks.ndim:
        raise ValueError(f"{placement} has no axis {axis}")
    names = {id(tensor): name for name, tensor in model.named_parameters()}
    plan: dict[str, Sbps] = {}
    for part in model.modules():
        if not (styles := vars(part).get("_tp_plan")):
            continue
        members = {}
        for path, owner in part.named_modules():
            layer = owner.get_base_layer() if hasattr(type(owner), "get_base_layer") else owner
            own = [(layer, *each) for each in layer.named_parameters(recurse=False)]
            members[path] = own
            members |= {f"{path}.{each[1]}": [each] for each in own}
        index = Names(members)
        for pattern, style in styles.items():
            for owner, name, tensor in (
                m for path in index.matching(pattern) for m in members[path]
            ):
                if (dim := _split_dimension(str(style), owner, name, tensor)) is not None:
                    sbp: list[Sbp] = [flow.sbp.broadcast] * placement.ranks.ndim
                    sbp[axis] = flow.sbp.split(dim)
                    plan[names[id(tensor)]] = tuple(sbp)
    if not plan:
        raise ValueError(f"{type(model).__name__} declares no tensor-parallel plan. Write one")
    return plan
