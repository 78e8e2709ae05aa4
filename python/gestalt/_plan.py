"""Layout plans: a model's parallelism, given apart from its code."""

from collections.abc import Mapping

from gestalt import _core
from gestalt._hooks import become_leaf
from gestalt._modes import no_grad
from gestalt._patterns import Names
from gestalt._types import DType, Placement, Sbps, layout
from gestalt.nn import Module
from gestalt.sbp import broadcast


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
    parameters over one mesh axis. A local tensor takes the first rank's value. Of a model that
    was built under `device("meta")`, each rank makes only its own shards.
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
    with no_grad():
        for tensor, used in chosen.items():  # one at a time, so that each old value goes at once
            if zero and tensor._is_parameter:
                sharded = _core.sharded_parameter(tensor, used, zero_axis, zero)
                become_leaf(tensor, sharded.requires_grad_(tensor.requires_grad))
                del sharded
            else:
                tensor.data = _core.distribute(tensor, used)
    _core.set_gather_order(chosen)
