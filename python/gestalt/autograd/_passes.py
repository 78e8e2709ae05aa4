"""Backward passes from several tensors, and gradients on request."""

from collections.abc import Iterable

from gestalt import _around_backward, _core
from gestalt._tensor import Tensor
from gestalt._types import refuse
from gestalt.autograd.function import _zeros_like

Tensors = Tensor | Iterable[Tensor]
Gradients = Tensor | Iterable[Tensor | None] | None


def _listed(tensors: Tensors) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _one_each(gradients: Gradients, tensors: list[Tensor]) -> list[Tensor | None]:
    if gradients is None:
        return [None] * len(tensors)
    listed: list[Tensor | None] = [gradients] if isinstance(gradients, Tensor) else list(gradients)
    if len(listed) != len(tensors):
        raise ValueError(f"there are {len(listed)} gradients for {len(tensors)} tensors")
    return listed


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    allow_unused: bool | None = None,
    materialize_grads: bool = False,
) -> tuple[Tensor | None, ...]:
    """The gradients of `outputs` with respect to `inputs`. No tensor's `grad` changes.

    An input that the outputs do not depend on is an error. With `allow_unused` it gives None, and
    with `materialize_grads` zeros.
    """
    refuse("autograd.grad", create_graph=create_graph)
    roots, wanted = _listed(outputs), _listed(inputs)
    found = list(_core.gradients(roots, _one_each(grad_outputs, roots), wanted, bool(retain_graph)))
    for i, gradient in enumerate(found):
        if gradient is None and materialize_grads:
            found[i] = _zeros_like(wanted[i])()
        elif gradient is None and not allow_unused:
            raise _core.Error(f"the outputs do not depend on input {i + 1}. Pass allow_unused=True")
    return tuple(found)


def backward(
    tensors: Tensors,
    grad_tensors: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensors | None = None,
) -> None:
    """One backward pass from several tensors. With `inputs`, only those leaves get gradients."""
    refuse("autograd.backward", create_graph=create_graph)
    with _around_backward.one_pass(_listed(tensors)) as (roots, _):
        if inputs is None:
            _core.backward_all(roots, _one_each(grad_tensors, roots), bool(retain_graph))
        else:
            _add_to_leaves(roots, inputs, grad_tensors, retain_graph)


def _add_to_leaves(
    roots: list[Tensor], inputs: Tensors, grad_tensors: Gradients, retain_graph: bool | None
) -> None:
    leaves = list({id(leaf): leaf for leaf in _listed(inputs)}.values())
    if not all(leaf.is_leaf for leaf in leaves):
        raise ValueError("`inputs` must be leaves. For other tensors, use autograd.grad")
    found = grad(roots, leaves, grad_tensors, retain_graph, allow_unused=True)
    for leaf, gradient in zip(leaves, found, strict=True):
        if gradient is not None:
            leaf.grad = gradient if leaf.grad is None else leaf.grad + gradient
