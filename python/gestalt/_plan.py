"""Layout plans: a model's parallelism, given apart from its code."""

from collections.abc import Mapping

from gestalt import _core
from gestalt._modes import no_grad
from gestalt._patterns import Names
from gestalt._tensor import Tensor
from gestalt._types import DType, Layout, Placement, Sbps, layout
from gestalt.nn import Module
from gestalt.sbp import broadcast


def _shard(parameters: list[tuple[Tensor, Layout]], address: int, axis: int, level: int) -> None:
    """Only a declared parameter can be sharded, so each is declared anew and given its value."""
    model = _core.model_create(address)
    try:
        for index, (parameter, used) in enumerate(parameters):
            _core.model_parameter(model, parameter.shape, str(index))
            _core.model_place(model, str(index), used)
        _core.model_shard(model, "*", axis, level)
        _core.model_initialize(model)
        unplaced = _core.model_site(model, "site")
        for index, (parameter, _) in enumerate(parameters):
            sharded = _core.model_parameter_at(model, unplaced, index).copy_(parameter)
            _core.swap(parameter, sharded.requires_grad_(parameter.requires_grad))
    finally:
        _core.model_destroy(model)


def parallelize(
    module: Module,
    placement: Placement,
    plan: Mapping[str, Sbps] | None = None,
    *,
    zero: int = 0,
    zero_axis: int = 0,
) -> None:
    """Makes a module's parameters and buffers global, in place.

    The plan maps shell patterns for their names to SBPs. The last match counts, and the default is
    broadcast. ZeRO level 1, 2 or 3 also shards the optimiser's state, the gradients and the
    parameters over one mesh axis. A local tensor takes the first rank's value.
    """
    whole = layout(placement, [broadcast] * placement.ranks.ndim)
    tensors = module._named_tensors()
    chosen = dict.fromkeys(tensors.values(), whole)
    names = Names(tensors)
    for pattern, sbp in (plan or {}).items():
        if not (matches := [tensors[name] for name in names.matching(pattern)]):
            raise ValueError(f"{pattern!r} matches no whole name of a parameter or buffer")
        chosen.update(dict.fromkeys(matches, layout(placement, sbp)))
    if zero and any(parameter.dtype != DType.float32 for parameter in module.parameters()):
        raise NotImplementedError("ZeRO needs float32 parameters. Use autocast for lower precision")
    module._apply(
        lambda t: _core.to_global(_core.to_global(t, whole) if t.is_local else t, chosen[t])
    )
    if zero:
        with no_grad():
            _shard([(p, chosen[p]) for p in module.parameters()], whole[0], zero_axis, zero)
