"""Layout plans: a model's parallelism, given apart from its code."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from gestalt import _core
from gestalt._hooks import become_leaf
from gestalt._modes import no_grad
from gestalt._patterns import Names
from gestalt._plan_hooks import Modules, Recomputation, Site
from gestalt._stage_plan import StagePlan
from gestalt._tensor import Tensor
from gestalt._types import DType, Ints, Layout, Placement, Sbp, Sbps, dtype_code, layout
from gestalt.nn import Module
from gestalt.sbp import broadcast


class Plan:
    """What a plan asks of each tensor and module. Making one checks it, and changes nothing."""

    def __init__(
        self,
        tensors: Mapping[str, Tensor],
        modules: Modules,
        placement: Placement | Sequence[Placement],
        plan: Mapping[str, Sbps],
        recompute: str | Sequence[str],
        stages: Sequence[str | Sequence[str]] = (),
    ) -> None:
        self.places = places = StagePlan(placement, stages, modules, tensors)
        self._homes = {tensor: places.of_tensor(tensor) for tensor in tensors.values()}
        whole = {where: (broadcast,) * where.ranks.ndim for where in places.placements}
        self.sbps: dict[Tensor, Sbps] = {t: whole[home] for t, home in self._homes.items()}
        self.sites: dict[tuple[int, str], tuple[Any, str, Site]] = {}
        names = Names(tensors)
        for pattern, sbp in plan.items():
            for where in whole:
                layout(where, sbp)
            owners, colon, side = pattern.rpartition(":")
            if colon and side in ("input", "output"):
                axes = (sbp,) if isinstance(sbp, Sbp) else tuple(sbp)
                for name, owner in modules.outermost(owners).items():
                    site = Site(f"{name}:{side}", places.of_module(name), axes)
                    self.sites[id(owner), side] = owner, side, site
            elif matches := [tensors[name] for name in names.matching(pattern)]:
                self.sbps.update(dict.fromkeys(matches, sbp))
            else:
                raise ValueError(f"{pattern!r} matches no whole name of a parameter or buffer")
        patterns = [recompute] if isinstance(recompute, str) else recompute
        self.recomputed: dict[int, Any] = {}
        for pattern in patterns:
            for name, owner in modules.outermost(pattern).items():
                places.check_recomputed(name)
                self.recomputed[id(owner)] = owner

    def lay_out(
        self,
        zero: int,
        axes: Ints,
        gradient_dtype: DType | None,
        keep_gathered: bool,
        keep_gradients: bool,
    ) -> Iterator[tuple[Tensor, Callable[[], None]]]:
        """Gives each tensor once it has its layout, with the function that gave it that."""
        if (gradient_dtype and not zero) or ((keep_gathered or keep_gradients) and zero != 3):
            raise ValueError(
                "gradient_dtype needs ZeRO, and keep_gathered and keep_gradients need its level 3"
            )

        @no_grad()
        def place(tensor: Tensor, used: Layout) -> None:
            if zero and tensor._is_parameter:
                sharded = _core.sharded_parameter(
                    tensor,
                    used,
                    level=zero,
                    axes=axes,
                    gradient_dtype=dtype_code(gradient_dtype),
                    keep_gathered=keep_gathered,
                    keep_gradients=keep_gradients,
                )
                become_leaf(tensor, sharded.requires_grad_(tensor.requires_grad))
            else:
                tensor.data = _core.distribute(tensor, used)

        for tensor, sbp in self.sbps.items():  # one at a time, so that each old value goes at once
            used = layout(self._homes[tensor], sbp)
            place(tensor, used)
            yield tensor, functools.partial(place, tensor, used)
        _core.set_gather_order(self.sbps)


def parallelize(
    module: Module,
    placement: Placement | Sequence[Placement],
    plan: Mapping[str, Sbps] | None = None,
    *,
    zero: int = 0,
    zero_axis: Ints = 0,
    gradient_dtype: DType | None = None,
    keep_gathered: bool = False,
    keep_gradients: bool = False,
    recompute: str | Sequence[str] = (),
    keep_products: bool = False,
    stages: Sequence[str | Sequence[str]] = (),
) -> None:
    """Makes a module's parameters and buffers global, in place.

    The plan maps shell patterns for their names to SBPs. The last match counts, and the default is
    broadcast. ZeRO level 1, 2 or 3 also shards the optimiser's state, the gradients and the
    parameters over one mesh axis, or several. A local tensor takes the first rank's value. Of a
    model that was built under `device("meta")`, each rank makes only its own shards.

    Under ZeRO, gradients can travel in a half `gradient_dtype`, to be summed in float32. With
    `keep_gathered`, level 3 gathers each parameter once a step, and keeps it until the update. With
    `keep_gradients`, it scatters each gradient once a step, however many micro-batches that has.

    A pattern that ends in ":input" or ":output" names modules, and lays out the first tensor that
    each takes or gives. The modules that `recompute` names are run again in the backward pass, as
    `gestalt.recompute` says. Of modules that lie inside each other, a pattern names the outermost.

    For `run_pipeline`, give a list of placements, and in `stages` the patterns of the modules on
    each. A stage may also name a parameter that it uses without calling its module.
    """
    modules = Modules(dict(module._walk()), lambda each: hasattr(each, "forward"))
    chosen = Plan(module._named_tensors(), modules, placement, plan or {}, recompute, stages)
    for _ in chosen.lay_out(zero, zero_axis, gradient_dtype, keep_gathered, keep_gradients):
        pass
    modules.drop_earlier_plan()
    chosen.places.install(chosen.sbps, Module._add_hook)
    for owner, side, site in chosen.sites.values():
        if side == "input":
            owner.register_forward_pre_hook(site.before, with_kwargs=True)
        else:
            owner.register_forward_hook(site.after, prepend=True)
    for owner in chosen.recomputed.values():
        owner._add_hook("around forward", Recomputation(keep_products).around)
