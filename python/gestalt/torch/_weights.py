"""Loading a PyTorch model shard by shard, and saving it whole."""

import copy
import inspect
from typing import Any

import torch

import gestalt as flow
from gestalt import _core
from gestalt._files import Path, _opened
from gestalt.torch._tensor import gpus_are_imagined, whole


def named_tensors(model: Any) -> dict[str, Any]:
    """One that is shared appears under each of its names."""
    parameters = model.named_parameters(remove_duplicate=False)
    return dict(parameters) | dict(model.named_buffers(remove_duplicate=False))


def _stored_names(weights: Path | None) -> set[str]:
    if weights is None:
        return set()
    with _opened(weights, False) as opened:
        return {_core.weights_name(opened, i) for i in range(_core.weights_count(opened))}


def _compute_buffers(module: Any, owner: Any, loaded: set[int]) -> None:
    """Buffers such as `inv_freq` are in no file, but a `transformers` model can make them again."""
    owner = module if hasattr(type(module), "_init_weights") else owner
    buffers = module.named_buffers(recurse=False)
    empty = [name for name, buffer in buffers if buffer.is_meta and id(buffer) not in loaded]
    if empty and owner is not None:
        twin = copy.deepcopy(module)  # its parameters are initialised too
        blanks = {name: torch.empty_like(getattr(module, name), device="cpu") for name in empty}
        twin._buffers.update(blanks)
        with torch.no_grad():
            owner._init_weights(twin)
        for name, blank in blanks.items():
            made = getattr(twin, name)
            if not made.is_meta and (made is not blank or made._version):
                module._buffers[name] = made
    for child in module.children():
        _compute_buffers(child, owner, loaded)


def find(model: Any, weights: Path | None) -> dict[str, Any]:
    """The model's tensors by their stored names. It is an error if any would be left empty."""
    names, found = _stored_names(weights), {}
    prefix = getattr(model, "base_model_prefix", "") + "."
    for name, tensor in named_tensors(model).items():
        for stored in name, name.removeprefix(prefix), prefix + name:
            if stored in names:
                found[id(tensor)] = stored, tensor
                break
    if weights is not None and not found:
        raise ValueError(f"{weights} has none of the model's tensors")
    _compute_buffers(model, None, set(found))
    empty = [k for k, t in named_tensors(model).items() if t.is_meta and id(t) not in found]
    if empty and not gpus_are_imagined():
        listed = ", ".join(empty[:5]) + (f" and {len(empty) - 5} more" if empty[5:] else "")
        cause = "no `weights` were given" if weights is None else f"{weights} lacks them"
        raise ValueError(f"parallelize: these meta tensors have no values, and {cause}: {listed}")
    return dict(found.values())


def save_pretrained(model: Any, *arguments: Any, **keywords: Any) -> None:
    """Every rank calls this. The first gathers the tensors, and runs the model's own method."""
    method = type(model).save_pretrained
    bound = inspect.signature(method).bind(model, *arguments, **keywords)
    is_named = "state_dict" in bound.signature.parameters
    state = (bound.arguments if is_named else keywords).get("state_dict")
    state = model.state_dict(keep_vars=True) if state is None else state
    is_first, gathered = flow.env.get_rank() == 0, {}
    for tensor in state.values():
        if id(tensor) not in gathered:  # tied weights must stay one tensor
            value = whole(tensor)
            gathered[id(tensor)] = value if is_first else None
    if is_first:
        state = {name: gathered[id(tensor)] for name, tensor in state.items()}
        if is_named:
            bound.arguments["state_dict"] = state
            method(*bound.args, **bound.kwargs)
        else:
            method(model, *arguments, **keywords | {"state_dict": state})
    flow.comm.barrier()
