"""Groups a module's parameters by name, for the search for their splits."""

import re
from collections.abc import Mapping
from typing import Any

import numpy

from gestalt import _core
from gestalt._files import Path
from gestalt._types import DType, Ints, Sbp
from gestalt.planning._plan_file import LayoutPlan
from gestalt.planning._trial import Step, mesh_ranks, predict
from gestalt.sbp import broadcast, split

Shapes = dict[str, tuple[int, ...]]
_NUMBER = re.compile(r"(?<![^.])\d+(?![^.])")


def _grouped(shapes: Mapping[str, tuple[int, ...]]) -> Shapes:
    """Puts * for the numbers in the names: for all, the first or none, so that shapes agree."""
    patterns: dict[str, str] = {}
    for count in 0, 1:
        left = {n: _NUMBER.sub("*", n, count) for n in shapes if n not in patterns}
        seen: dict[str, set[tuple[int, ...]]] = {}
        for name, pattern in left.items():
            seen.setdefault(pattern, set()).add(shapes[name])
        patterns |= {name: pattern for name, pattern in left.items() if len(seen[pattern]) == 1}
    return {patterns.get(name, name): shape for name, shape in shapes.items()}


def _block_inputs(groups: Shapes) -> list[str]:
    """The sites at which the items of a list begin, if those have modules inside them."""
    found = (re.match(r"([^*]*\*)\.[^.]+\.", pattern) for pattern in groups)
    return list(dict.fromkeys(f"{each[1]}:input" for each in found if each))


def find_plan(
    module: Any,
    mesh: Any,
    step: Step,
    *,
    axis: Ints = 0,
    cluster: Path = "h100",
    autocast: DType | None = DType.bfloat16,
    options: Mapping[str, Any] | None = None,
) -> LayoutPlan:
    """The plan for `parallelize` that fits, and whose step is predicted to be the fastest.

    It tries the splits of each group of like-named parameters along that axis of the mesh, or along
    several, and splits of the blocks' inputs by sequence. The batch is to be broadcast along those
    axes, and split on its rows along the others. If nothing fits, it gives the plan that needs the
    least memory. The arguments are those of `predict`, and every rank gets the same plan.
    """
    ranks = mesh_ranks(mesh)
    axes = [axis] if isinstance(axis, int) else list(axis)
    if not axes or not all(0 <= each < ranks.ndim for each in axes):
        raise ValueError(f"a mesh of {list(ranks.shape)} has no axis {axis}")
    groups = _grouped({name: tuple(each.shape) for name, each in module.named_parameters()})
    matrices = [pattern for pattern, shape in groups.items() if len(shape) > 1]
    if not matrices:
        raise ValueError("the module has no parameter of two or more dimensions to split")
    choices: dict[tuple[str, int], list[Sbp]] = {}
    for each in axes:
        for pattern in matrices:
            dims = [d for d, size in enumerate(groups[pattern]) if size >= ranks.shape[each] > 1]
            choices[pattern, each] = [broadcast, *map(split, dims)]
    sites = _block_inputs(groups)
    choices |= {(site, each): [broadcast, split(1)] for site in sites for each in axes}

    def plan_of(packed: bytes) -> LayoutPlan:
        numbers = numpy.frombuffer(packed, numpy.intc)
        chosen = {key: sbps[n] for (key, sbps), n in zip(choices.items(), numbers, strict=True)}
        plan = LayoutPlan()
        for pattern in sorted(groups, key=lambda each: each.count(".") - each.count("*") / 8):
            weight = pattern.removesuffix("bias") + "weight"
            follows = weight in matrices and groups[pattern] == groups[weight][:1]
            owner = weight if follows else pattern
            sbps = [chosen.get((owner, each), broadcast) for each in range(ranks.ndim)]
            plan[pattern] = tuple(broadcast if follows and s != split(0) else s for s in sbps)
        for site in sites:
            if any(chosen[site, each] != broadcast for each in axes):
                plan[site] = tuple(chosen.get((site, each), split(0)) for each in range(ranks.ndim))
        return plan

    def trial(packed: bytes) -> tuple[float, int, int]:
        plan = plan_of(packed)
        try:
            found = predict(
                module, ranks, step, plan, cluster=cluster, autocast=autocast, options=options
            )
        except Exception:
            if any(site in plan for site in sites):  # a block may take no tensor with a sequence
                return 0.0, 2**62, 0
            raise
        return found.seconds, found.peak_bytes, found.usable_bytes

    counts = numpy.array([len(each) for each in choices.values()], numpy.intc)
    return plan_of(_core.search_splits(counts.tobytes(), trial))
